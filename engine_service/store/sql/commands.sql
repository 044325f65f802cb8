-- The commands of agents that call in. A walk's commit adds a row, and a later one deletes it.
-- If the run is ended from outside, the row stays as long as the run does: a retry reads it.
--
--   from     by      to
--   queued   take    out
--   queued   cancel  withdrawn, as also when its connection no longer calls in
--   out      requeue queued, as if never taken, if the engine did not hear what `take` took
--   out      renew   out, for one more lease, unless it is cancelled
--   out      finish  succeeded or failed
--   out      lapse   timed out, if past its deadline. Else queued, or lapsed if it may not go out again
--
-- What ends a command, but for a cancel, nudges its run in the same statement, and so locks the
-- wait row first. `take`, `requeue` and `renew` touch no wait row, and never wait for a row.
--
-- An engine neither takes nor finishes a sealed command whose key it lacks.

-- name: take
-- A connection's rate and concurrency hold here, as a command is no attempt until it is handed out.
WITH limited AS MATERIALIZED (
    SELECT rate_period, ripresa.room_for_commands(c) AS room FROM ripresa.connections c
    WHERE (organisation_id, name) = (%(organisation_id)s, %(connection)s)
        AND (rate IS NOT NULL OR concurrency IS NOT NULL)
), oldest AS MATERIALIZED (
    SELECT run_id, id, length(arguments) AS size FROM ripresa.commands
    WHERE (organisation_id, connection) = (%(organisation_id)s, %(connection)s) AND state = 'queued'
        AND @has_key
    ORDER BY organisation_id, connection, id LIMIT least(%(most)s, (SELECT room FROM limited))
    FOR UPDATE SKIP LOCKED
), fitting AS (
    -- Not `now()`, which is from before any wait for a lock.
    SELECT run_id, id, clock_timestamp() AS taken_at FROM (
        SELECT *, row_number() OVER (ORDER BY id) AS place, sum(size) OVER (ORDER BY id) AS total
        FROM oldest) o
    WHERE place = 1 OR total <= %(most_bytes)s
), taken AS (
    UPDATE ripresa.commands c SET state = 'out', hand_outs = hand_outs + 1, progress = NULL,
        taken_by = %(sending)s, deadline = taken_at + timeout,
        lease_until = taken_at + least(timeout, %(lease)s)
    FROM fitting x WHERE @is_x
    RETURNING c.*
), counted AS (
    INSERT INTO ripresa.permits (organisation_id, connection, run_id, visit, attempt, busy_until, counts_until)
    SELECT organisation_id, connection, run_id, 0, id, now(), clock_timestamp() + rate_period
    FROM taken, limited WHERE rate_period IS NOT NULL
)
SELECT run_id::text, id::text, hand_outs, name, arguments, idempotency_key, trace_parent, timeout,
    key_id IS NOT NULL AS is_sealed
FROM taken ORDER BY taken.id

-- name: requeue
-- One that has been cancelled meanwhile is left to lapse, which nudges its run.
UPDATE ripresa.commands c SET state = 'queued', hand_outs = hand_outs - 1
FROM (
    SELECT run_id, id FROM ripresa.commands
    WHERE state = 'out' AND taken_by = ANY (%(sendings)s::uuid[]) AND NOT is_cancelled
    FOR UPDATE SKIP LOCKED) x
WHERE @is_x

-- name: renew
-- Returns the leases to stop. A row that is locked has other chances before its lease lapses.
WITH asked AS (
    SELECT * FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (@lease_columns, progress integer[]))
    WITH ORDINALITY
), free AS MATERIALIZED (
    SELECT a.* FROM asked a, LATERAL (@its_command FOR UPDATE SKIP LOCKED) c
    WHERE @holds AND c.state = 'out' AND NOT c.is_cancelled
), renewed AS (
    UPDATE ripresa.commands c SET lease_until = least(now() + %(lease)s, deadline),
        progress = CASE WHEN NOT sensitive
            THEN coalesce(substr(%(blobs)s::bytea, x.progress[1], x.progress[2]), c.progress) END
    FROM free x WHERE @is_x
)
SELECT a.ordinality FROM asked a LEFT JOIN LATERAL (@its_command) c ON true
WHERE (@holds AND c.state = 'out' AND NOT c.is_cancelled AND now() < c.deadline) IS NOT TRUE

-- name: finish
-- Returns the results that are stored, and whether by this statement, and those that want another
-- engine's key. A lease that has run out is still good until `lapse` has seen it.
WITH asked AS (
    SELECT * FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        @lease_columns, is_sealed boolean, state text, answer integer[])) WITH ORDINALITY
), own AS MATERIALIZED (
    SELECT a.* FROM asked a, LATERAL (@its_command) c
    WHERE @holds AND a.is_sealed = (c.key_id IS NOT NULL)
), locked AS MATERIALIZED (
    SELECT run_id FROM ripresa.waits
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM own)) AND @short_lock_timeout
    ORDER BY depth, run_id FOR UPDATE
), held AS MATERIALIZED (
    SELECT a.*, c.state AS was, c.deadline, @has_key AS has_key
    FROM own a, LATERAL (@its_command FOR UPDATE) c
    WHERE @holds AND (SELECT count(*) FROM locked) >= 0
), finished AS (
    UPDATE ripresa.commands c
    SET state = x.state, answer = substr(%(blobs)s::bytea, x.answer[1], x.answer[2]), ended_at = now()
    FROM held x WHERE @is_x AND x.was = 'out' AND now() <= x.deadline AND x.has_key
    RETURNING x.ordinality, c.run_id
), nudged AS (
    @nudge WHERE run_id = ANY (ARRAY(SELECT run_id FROM finished))
)
SELECT ordinality, true AS is_new, false AS lacks_key FROM finished
UNION ALL
SELECT ordinality, false, was = 'out' FROM held
WHERE was IN ('succeeded', 'failed') OR (was = 'out' AND NOT has_key)

-- name: lapse
-- Deals with the leases that have run out, and with the queues that no agent can take from.
WITH RECURSIVE queues AS (
    -- Steps through the index from one connection to the next.
    (SELECT organisation_id, connection FROM ripresa.commands WHERE state = 'queued'
        ORDER BY organisation_id, connection LIMIT 1)
    UNION ALL
    SELECT n.* FROM queues q, LATERAL (
        SELECT organisation_id, connection FROM ripresa.commands
        WHERE state = 'queued' AND (organisation_id, connection) > (q.organisation_id, q.connection)
        ORDER BY organisation_id, connection LIMIT 1) n
), stranded AS MATERIALIZED (
    SELECT * FROM queues q WHERE %(origin)s IS DISTINCT FROM (
        SELECT origin FROM ripresa.connections
        WHERE (organisation_id, name) = (q.organisation_id, q.connection))
), found AS MATERIALIZED (
    (SELECT run_id, id, state, lease_until FROM ripresa.commands
        WHERE state = 'out' AND lease_until <= now()
            AND (lease_until <= %(run_out_by)s::timestamptz OR lease_until = deadline)
        ORDER BY lease_until LIMIT %(most)s)
    UNION ALL
    (SELECT c.* FROM stranded q, LATERAL (
        SELECT run_id, id, state, lease_until FROM ripresa.commands
        WHERE (organisation_id, connection) = (q.organisation_id, q.connection) AND state = 'queued'
        ORDER BY organisation_id, connection, id LIMIT %(most)s) c
    LIMIT %(most)s)
), locked AS MATERIALIZED (
    SELECT run_id FROM ripresa.waits WHERE run_id = ANY (ARRAY(SELECT run_id FROM found))
    FOR UPDATE SKIP LOCKED
), judged AS MATERIALIZED (
    SELECT a.run_id, a.id, CASE
        WHEN c.state = 'queued' THEN 'withdrawn'
        WHEN c.lease_until = c.deadline THEN 'timed out'
        WHEN c.at_most_once OR c.is_cancelled OR c.hand_outs >= %(most_hand_outs)s THEN 'lapsed'
        ELSE 'queued' END AS state
    FROM found a, LATERAL (@its_command FOR UPDATE SKIP LOCKED) c
    WHERE (c.state, c.lease_until) IS NOT DISTINCT FROM (a.state, a.lease_until)
        AND (a.run_id IN (TABLE locked)
            OR (SELECT true FROM ripresa.waits WHERE run_id = a.run_id) IS NULL)
), moved AS (
    UPDATE ripresa.commands c SET state = x.state, ended_at = CASE x.state
        WHEN 'queued' THEN NULL WHEN 'withdrawn' THEN now() ELSE c.lease_until END
    FROM judged x WHERE @is_x
), nudged AS (
    @nudge WHERE run_id = ANY (ARRAY(SELECT run_id FROM judged WHERE state <> 'queued'))
), written AS MATERIALIZED (
    -- A database whose disk or standby hangs holds up renewals, but still answers reads. Locking a row
    -- is a write, so while any lease is out this statement is held up too, and its engine notices.
    SELECT FROM ripresa.agents WHERE (
        SELECT true FROM ripresa.commands WHERE state = 'out' ORDER BY lease_until LIMIT 1)
    LIMIT 1 FOR KEY SHARE SKIP LOCKED
)
SELECT count(*), (SELECT count(*) FROM written) AS written FROM judged

-- name: cancel
-- In a transaction that has locked the run's wait row. With no id, for all of the run's commands.
UPDATE ripresa.commands c SET is_cancelled = true,
    state = CASE state WHEN 'queued' THEN 'withdrawn' ELSE state END,
    ended_at = CASE state WHEN 'queued' THEN now() END
FROM jsonb_to_recordset(%(rows)s) AS a(run_id uuid, id uuid)
WHERE c.run_id = ANY (ARRAY[a.run_id]) AND c.id = coalesce(a.id, c.id) AND ended_at IS NULL

-- name: read
SELECT a.ordinality, coalesce(length(c.answer), 0) AS size, c.state, c.hand_outs, c.is_cancelled,
    c.ended_at, CASE WHEN length(c.answer) <= a.most_bytes THEN c.answer END AS answer,
    c.key_id IS NOT NULL AS is_sealed
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (run_id uuid, id uuid, most_bytes integer))
    WITH ORDINALITY a, LATERAL (@its_command) c

-- name: ended
-- A command that is gone counts too.
SELECT a.id::text FROM jsonb_to_recordset(%(rows)s) AS a(run_id uuid, id uuid)
    LEFT JOIN LATERAL (@its_command) c ON true
WHERE c.id IS NULL OR c.ended_at IS NOT NULL

-- name: with_queued
SELECT a.organisation_id, a.connection
FROM jsonb_to_recordset(%(rows)s) AS a(organisation_id bigint, connection text), LATERAL (
    SELECT FROM ripresa.commands
    WHERE (organisation_id, connection) = (a.organisation_id, a.connection) AND state = 'queued'
        AND @has_key
    ORDER BY organisation_id, connection, id LIMIT 1) c

-- name: of_run
SELECT id::text, connection, state, hand_outs, progress, coalesce((
    SELECT seen_at > now() - %(silence)s::interval FROM ripresa.agents
    WHERE (organisation_id, connection) = (c.organisation_id, c.connection)), false) AS has_agent
FROM ripresa.commands c WHERE run_id = %(run_id)s

-- name: note_agent
-- Returns whether this engine lacks the oldest command's key. One that is passed over becomes that.
INSERT INTO ripresa.agents AS a (organisation_id, connection, seen_at)
SELECT organisation_id, name, now() FROM ripresa.connections
WHERE (organisation_id, name) = (%(organisation_id)s, %(connection)s) FOR KEY SHARE
ON CONFLICT (organisation_id, connection) DO UPDATE SET seen_at = excluded.seen_at
RETURNING (
    SELECT @has_key FROM ripresa.commands
    WHERE (organisation_id, connection) = (a.organisation_id, a.connection) AND state = 'queued'
    ORDER BY organisation_id, connection, id LIMIT 1) IS FALSE AS lacks_key

-- name: lease_columns
organisation_id bigint, connection text, run_id uuid, id uuid, hand_outs integer

-- name: its_command
SELECT * FROM ripresa.commands WHERE run_id = a.run_id AND id = a.id LIMIT 1

-- name: holds
-- Whether `a` is the last hand-out of `c`, and comes from an agent of its connection.
(c.organisation_id, c.connection, c.hand_outs) = (a.organisation_id, a.connection, a.hand_outs)

-- name: has_key
-- True too of a command that is not sealed.
(strpos(%(key_ids)s, key_id) IS DISTINCT FROM 0)

-- name: is_x
c.run_id = ANY (ARRAY[x.run_id]) AND c.id = ANY (ARRAY[x.id])
