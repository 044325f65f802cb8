-- name: claim
-- Takes waiting rows for this engine. It cannot tell that a run must go on waiting: only a later
-- statement's snapshot holds every fact that nudged the row before this cleared it. A settled
-- approval never changes, so that much is safe to read here, and it saves most looks.
WITH asked AS (
    SELECT * FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        run_id uuid, organisation_id bigint, epoch bigint, full_organisations bigint[]
    )) WITH ORDINALITY
), locked AS MATERIALIZED (
    SELECT run_id, organisation_id, state, epoch, attempts FROM ripresa.waits
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM asked)) AND @short_lock_timeout
    ORDER BY depth, run_id FOR UPDATE
), granted AS (
    -- Of several callers in one batch, only the first gets the run.
    SELECT run_id, min(a.ordinality) AS ordinality FROM asked a JOIN locked w USING (run_id)
    WHERE w.state = 'waiting' AND w.attempts < %(most_attempts)s
        AND w.epoch = coalesce(a.epoch, w.epoch)
        AND w.organisation_id = coalesce(a.organisation_id, w.organisation_id)
        AND w.organisation_id <> ALL (a.full_organisations)
    GROUP BY run_id
), claimed AS (
    UPDATE ripresa.waits w
    SET state = 'claimed', epoch = nextval('ripresa.epochs'), nudged = false,
        wake_at = now() + %(claim)s
    FROM granted g WHERE w.run_id = ANY (ARRAY[g.run_id])
    RETURNING g.ordinality, w.run_id, epoch, commits, attempts, continuation, approval_id,
        cancel_requested, has_places
)
-- Large data is left out, to be read once there is room for it.
SELECT w.ordinality, @origin, size, parts.bytes IS NOT NULL AS has_parts,
    CASE WHEN size <= %(most_bytes)s THEN r.graph END AS graph,
    CASE WHEN size <= %(most_bytes)s THEN r.input END AS input,
    w.epoch, w.commits, w.attempts, w.cancel_requested, w.has_places,
    CASE WHEN size <= %(most_bytes)s THEN w.continuation END AS continuation,
    now() AS claimed_at, @approval
FROM claimed w
    CROSS JOIN LATERAL (SELECT * FROM ripresa.runs WHERE id = w.run_id LIMIT 1) r
    CROSS JOIN LATERAL (SELECT @parts_size OFFSET 0) parts(bytes)
    CROSS JOIN LATERAL (SELECT length(r.input) + length(w.continuation)
        + coalesce(length(r.graph), 0) + coalesce(parts.bytes, 0)) measured(size)
    LEFT JOIN LATERAL (
        SELECT * FROM ripresa.approvals WHERE id = w.approval_id AND settled_at IS NOT NULL LIMIT 1
    ) a ON true

-- name: renew
-- Extends the claims that still hold, and returns the others. It never waits for a lock, or one
-- stuck row would cost every claim. A row that it skips has two more chances before it lapses.
WITH claims AS (
    SELECT * FROM jsonb_to_recordset(%(rows)s) AS (run_id uuid, epoch bigint)
), renewed AS (
    UPDATE ripresa.waits SET wake_at = now() + %(claim)s
    WHERE run_id = ANY (ARRAY(
        SELECT w.run_id FROM claims c, LATERAL (
            SELECT run_id FROM ripresa.waits
            WHERE run_id = c.run_id AND epoch = c.epoch AND state = 'claimed'
            FOR UPDATE SKIP LOCKED) w))
)
SELECT run_id::text, epoch FROM claims c
WHERE epoch IS DISTINCT FROM (
    SELECT epoch FROM ripresa.waits WHERE run_id = c.run_id AND state = 'claimed')

-- name: close
-- Ends runs from outside, without walking them. With a number of attempts this gives up on a run
-- that has used them all; with none it cancels.
WITH asked AS (
    SELECT * FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        run_id uuid, attempts integer, least_undos integer
    )) WITH ORDINALITY
), locked AS MATERIALIZED (
    SELECT run_id, state, attempts FROM ripresa.waits
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM asked)) ORDER BY depth, run_id FOR UPDATE
), gone AS (
    DELETE FROM ripresa.waits w USING asked a JOIN locked l USING (run_id)
    WHERE w.run_id = ANY (ARRAY[a.run_id])
        AND (a.attempts IS NULL OR (l.state = 'waiting' AND l.attempts >= a.attempts))
    RETURNING a.ordinality, a.attempts, a.attempts IS NOT NULL AS failed, w.run_id, w.node_id,
        w.kind, w.last_error, w.approval_id, w.all_waits, w.continuation,
        greatest(w.undos_left, a.least_undos) AS undos_left
), ended AS (
    UPDATE ripresa.runs r SET outcome = CASE WHEN failed THEN 'failed' ELSE 'cancelled' END,
        reason = CASE WHEN failed THEN 'resume_attempts_exhausted' END,
        message = CASE WHEN failed THEN convert_to(
            attempts || ' attempts to resume the run broke; the last: ' || last_error, 'UTF8') END,
        node_id = g.node_id, continuation = g.continuation, undos_left = g.undos_left, ended_at = now()
    FROM gone g WHERE r.id = ANY (ARRAY[g.run_id])
)
SELECT ordinality, approval_id IS NOT NULL OR all_waits IS NOT NULL AS may_have_approvals,
    kind = 'command' OR all_waits IS NOT NULL AS may_have_commands
FROM gone

-- name: lock
WITH asked AS (
    SELECT * FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (run_id uuid)) WITH ORDINALITY
), locked AS MATERIALIZED (
    SELECT run_id, undos_left > 0 OR undoing OR cancel_requested AS owes_undos,
        child_run_id IS NOT NULL OR all_waits IS NOT NULL AS may_have_children
    FROM ripresa.waits
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM asked)) ORDER BY depth, run_id FOR UPDATE
)
SELECT ordinality, owes_undos, may_have_children FROM asked JOIN locked USING (run_id)

-- name: request_cancel
-- Like a vote, it voids the claim of an engine that only holds the run to mail its one approval.
UPDATE ripresa.waits w SET cancel_requested = true, nudged = true,
    keeps_undos = a.keeps_undos AND (w.keeps_undos OR NOT cancel_requested),
    state = CASE WHEN parked AND all_waits IS NULL THEN 'waiting' ELSE state END,
    epoch = CASE WHEN state = 'claimed' AND parked AND all_waits IS NULL
        THEN nextval('ripresa.epochs') ELSE epoch END,
    wake_at = CASE WHEN state = 'waiting' OR (parked AND all_waits IS NULL)
        THEN least(wake_at, now()) ELSE wake_at END
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (run_id uuid, keeps_undos boolean)) WITH ORDINALITY a
WHERE w.run_id = ANY (ARRAY[a.run_id])
RETURNING a.ordinality, CASE WHEN all_waits IS NULL THEN child_run_id::text END AS only_child

-- name: keeps_undos
SELECT keeps_undos FROM ripresa.waits WHERE run_id = %(run_id)s AND cancel_requested

-- name: is_cancel_requested
SELECT true AS it_is FROM ripresa.waits
WHERE run_id = %(run_id)s AND state = 'claimed' AND epoch = %(epoch)s AND cancel_requested

-- name: wake
@nudge WHERE run_id = %(run_id)s

-- name: nudged
SELECT run_id::text FROM ripresa.waits WHERE run_id = ANY (%(run_ids)s::uuid[]) AND nudged

-- name: clear_nudge
UPDATE ripresa.waits SET nudged = false
WHERE run_id = %(run_id)s AND state = 'claimed' AND epoch = %(epoch)s
RETURNING cancel_requested

-- name: retry_now
UPDATE ripresa.waits SET wake_at = least(wake_at, now())
WHERE run_id = %(run_id)s AND state = 'waiting' AND (attempts > 0 OR (kind = 'approval' AND last_error <> ''))
RETURNING true

-- name: reopen
-- Gives a failed run, or a child that was cancelled with it, a claimed row again,
-- for a commit in the same transaction to fill.
WITH reopened AS (
    UPDATE ripresa.runs r SET outcome = 'unfinished', reason = NULL, message = NULL, node_id = NULL,
        continuation = NULL, undos_left = 0, ended_at = NULL
    FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (run_id uuid, ended_at timestamptz))
        WITH ORDINALITY a
    WHERE r.id = ANY (ARRAY[a.run_id]) AND r.outcome IN ('failed', 'cancelled')
        AND r.ended_at = ANY (ARRAY[a.ended_at])
    RETURNING a.ordinality, r.id, r.organisation_id, r.callers
), claimed AS (
    INSERT INTO ripresa.waits (
        run_id, organisation_id, depth, state, wake_at, epoch, commits, attempts, nudged, last_error,
        node_id, kind, continuation)
    SELECT id, organisation_id, cardinality(callers), 'claimed', now(), nextval('ripresa.epochs'),
        0, 0, false, '', '', '', ''
    FROM reopened
    RETURNING run_id, epoch
)
SELECT ordinality, epoch FROM reopened JOIN claimed ON run_id = id

-- name: versions
-- A run that has no row has ended.
SELECT run_id::text, parked, epoch, commits FROM ripresa.waits WHERE run_id = ANY (%(run_ids)s::uuid[])

-- name: lag
SELECT greatest(extract(epoch FROM now() - (SELECT min(wake_at) FROM ripresa.waits)), 0)::float AS seconds,
    (SELECT count(*) FROM ripresa.waits WHERE attempts > 0) AS in_back_off

-- name: hint
-- A statement of its own, because NOTIFY takes a cluster-wide lock at commit.
SELECT pg_notify(%(channel)s, '')
