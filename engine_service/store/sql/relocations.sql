-- Puts runs on other versions of their flows.

-- name: rewrite
-- For runs that no engine holds. Each is changed only if it is still as its mover saw it: a parked
-- run by its continuation, and a failed one by its time of ending.
--
--   locked   the wait rows, first and in order
--   parked   the parked runs. Their epochs stay, so a worker that has picked one can still resume it
--   changed  their rows in `runs`, and the failed runs. These get a new time of ending, so that a
--            retry or a move that has read the old continuation can no longer store it
WITH asked AS (
    SELECT * FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        run_id uuid, organisation_id bigint, version integer, seen_digest text, ended_at timestamptz,
        new_ended_at timestamptz, continuation integer[], is_due boolean, undos_left integer,
        steps jsonb, parts jsonb, dropped_prefixes integer[]
    )) WITH ORDINALITY
), locked AS MATERIALIZED (
    SELECT run_id, state = 'waiting' AND NOT cancel_requested AS is_free, continuation
    FROM ripresa.waits
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM asked WHERE ended_at IS NULL)) AND @short_lock_timeout
    ORDER BY depth, run_id FOR UPDATE
), parked AS (
    UPDATE ripresa.waits w SET commits = w.commits + 1, undos_left = c.undos_left,
        continuation = substr(%(blobs)s::bytea, c.continuation[1], c.continuation[2]),
        wake_at = CASE WHEN c.is_due THEN least(w.wake_at, now()) ELSE w.wake_at END
    FROM asked c JOIN locked l USING (run_id)
    WHERE w.run_id = ANY (ARRAY[c.run_id]) AND l.is_free
        AND sha256(l.continuation) = decode(c.seen_digest, 'base64')
    RETURNING w.run_id
), changed AS (
    UPDATE ripresa.runs r SET version = c.version, first_version = coalesce(r.first_version, r.version),
        ended_at = c.new_ended_at,
        undos_left = CASE WHEN c.ended_at IS NULL THEN r.undos_left ELSE c.undos_left END,
        continuation = CASE WHEN c.ended_at IS NOT NULL
            THEN substr(%(blobs)s::bytea, c.continuation[1], c.continuation[2]) END
    FROM asked c
    WHERE r.id = ANY (ARRAY[c.run_id]) AND r.ended_at IS NOT DISTINCT FROM c.ended_at
        AND (c.ended_at IS NOT NULL OR c.run_id IN (SELECT run_id FROM parked))
    RETURNING c.*
), logged AS (
    INSERT INTO ripresa.steps (run_id, last_position, organisation_id, steps)
    SELECT c.run_id, s.last_position, c.organisation_id, substr(%(blobs)s::bytea, s.steps[1], s.steps[2])
    FROM changed c, jsonb_to_recordset(c.steps) AS s(last_position integer, steps integer[])
), added_parts AS (
    INSERT INTO ripresa.parts (run_id, number, index, data)
    SELECT c.run_id, p.number, p.index, substr(%(blobs)s::bytea, p.data[1], p.data[2])
    FROM changed c, jsonb_to_recordset(c.parts) AS p(number integer, index integer, data integer[])
), dropped_parts AS (
    DELETE FROM ripresa.parts p USING changed c
    WHERE p.run_id = ANY (ARRAY[c.run_id]) AND p.number = ANY (c.dropped_prefixes)
)
SELECT ordinality FROM changed
