-- name: claim
-- Takes waiting rows for this engine. It reads nothing that a run waits for: that must happen in
-- a later statement, whose snapshot holds every fact that nudged the row before this cleared it.
WITH asked AS (
    SELECT * FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        run_id uuid, organisation_id bigint, epoch bigint
    )) WITH ORDINALITY
), locked AS MATERIALIZED (
    SELECT run_id, organisation_id, state, epoch, attempts FROM ripresa.waits
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM asked))
    ORDER BY depth, run_id FOR UPDATE
), granted AS (
    -- Of several callers in one batch, only the first gets the run.
    SELECT run_id, min(a.ordinality) AS ordinality FROM asked a JOIN locked w USING (run_id)
    WHERE w.state = 'waiting' AND w.attempts < %(most_attempts)s
        AND w.epoch = coalesce(a.epoch, w.epoch)
        AND w.organisation_id = coalesce(a.organisation_id, w.organisation_id)
    GROUP BY run_id
), claimed AS (
    UPDATE ripresa.waits
    SET state = 'claimed', epoch = nextval('ripresa.epochs'), nudged = false,
        wake_at = now() + %(claim)s
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM granted))
    RETURNING run_id, epoch, commits, attempts, continuation
)
SELECT g.ordinality,
    r.id::text, r.organisation_id, r.flow, r.version, r.labels, r.started_by, r.started_at,
    r.graph, r.input, w.epoch, w.commits, w.attempts, w.continuation, now()
FROM claimed w JOIN granted g USING (run_id),
    LATERAL (SELECT * FROM ripresa.runs WHERE id = w.run_id LIMIT 1) r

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

-- name: abandon
-- Fails runs without walking them: whatever broke five resumes would break a sixth.
WITH locked AS MATERIALIZED (
    SELECT run_id FROM ripresa.waits
    WHERE run_id = ANY (%(run_ids)s::uuid[]) AND state = 'waiting' AND attempts >= %(most_attempts)s
        AND organisation_id = coalesce(%(organisation_id)s::bigint, organisation_id)
    ORDER BY depth, run_id FOR UPDATE
), gone AS (
    DELETE FROM ripresa.waits WHERE run_id = ANY (ARRAY(SELECT run_id FROM locked))
    RETURNING run_id, node_id, last_error, approval_id, continuation
), withdrawn AS (
    UPDATE ripresa.approvals SET outcome = 'withdrawn', settled_at = now()
    WHERE id = ANY (ARRAY(SELECT approval_id FROM gone)) AND outcome = 'pending'
)
UPDATE ripresa.runs r SET (outcome, reason, message, node_id, continuation, ended_at) = (
    SELECT 'failed', 'resume_attempts_exhausted',
        convert_to('five attempts to resume the run broke; the last: ' || last_error, 'UTF8'),
        node_id, continuation, now()
    FROM gone WHERE run_id = r.id)
WHERE id = ANY (ARRAY(SELECT run_id FROM gone))
RETURNING id::text

-- name: hint
-- A statement of its own, because NOTIFY takes a cluster-wide lock at commit.
SELECT pg_notify('ripresa_due', '')
