-- name: add
-- Stores each signal and nudges its run, or gives a verdict that says why not. The verdict counts
-- the mailbox as it was when the statement began, so it holds only if no signal has come since.
-- Every signal rewrites its run's wait row, which gives the row a new `ctid`, and `judged` checks
-- for that. A signal whose count may be stale gets no row back, and is sent again. So is a second
-- signal for the same run.
WITH asked AS (
    SELECT DISTINCT ON (run_id, organisation_id) a.*,
        organisation_id = (SELECT organisation_id FROM ripresa.runs WHERE id = a.run_id) AS is_own_run
    FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        organisation_id bigint, run_id uuid, flow text, key text, name text, payload integer[],
        request_id text, digest text, room integer
    )) WITH ORDINALITY a
    ORDER BY run_id, organisation_id, ordinality
), locked AS MATERIALIZED (
    SELECT run_id, ctid FROM ripresa.waits
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM asked WHERE is_own_run)) AND @short_lock_timeout
    ORDER BY depth, run_id FOR UPDATE
), judged AS MATERIALIZED (
    SELECT a.*, earlier.run_id AS earlier_run_id, CASE
        WHEN is_own_run IS NOT TRUE THEN 'no run'
        WHEN earlier.digest = decode(a.digest, 'base64') THEN 'resent'
        WHEN earlier.digest IS NOT NULL THEN 'reused'
        WHEN w.run_id IS NULL THEN 'ended'
        ELSE (
            SELECT CASE
                WHEN count(*) FILTER (WHERE name = a.name) >= %(most_of_a_name)s THEN 'name full'
                WHEN count(*) >= a.room THEN 'full'
                ELSE 'added' END
            FROM ripresa.signals WHERE run_id = a.run_id AND payload IS NOT NULL)
        END AS verdict
    FROM asked a LEFT JOIN locked w USING (run_id) LEFT JOIN LATERAL (
        -- Sent by key, a signal may have gone to an earlier run with that key.
        SELECT run_id, digest FROM ripresa.signals
        WHERE request_id = a.request_id AND run_id = ANY (a.run_id || @latest_runs_of_key)
        LIMIT 1) earlier ON true
    WHERE is_own_run IS NOT TRUE
        OR w.ctid IS NOT DISTINCT FROM (SELECT ctid FROM ripresa.waits WHERE run_id = a.run_id)
), added AS (
    INSERT INTO ripresa.signals (organisation_id, run_id, name, payload, request_id, digest)
    SELECT organisation_id, run_id, name, substr(%(blobs)s::bytea, payload[1], payload[2]), request_id,
        decode(digest, 'base64')
    FROM judged WHERE verdict = 'added'
), nudged AS (
    @nudge WHERE run_id = ANY (ARRAY(SELECT run_id FROM judged WHERE verdict = 'added'))
)
SELECT ordinality, verdict, coalesce(earlier_run_id, run_id)::text AS run_id FROM judged

-- name: oldest
SELECT a.ordinality, length(payload) AS size, s.id, s.received_at,
    CASE WHEN length(payload) <= a.most_bytes THEN payload END AS payload
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        run_id uuid, name text, until timestamptz, taken bigint[], most_bytes integer
    )) WITH ORDINALITY a,
    LATERAL (
        SELECT id, payload, received_at FROM ripresa.signals
        WHERE run_id = a.run_id AND name = a.name AND payload IS NOT NULL
            AND received_at <= a.until AND id <> ALL (a.taken)
        ORDER BY run_id, id LIMIT 1) s

-- name: unread
SELECT name, count(*), min(received_at) AS first_received_at FROM ripresa.signals
WHERE run_id = %(run_id)s AND payload IS NOT NULL
GROUP BY name ORDER BY min(received_at), name

-- name: graph
SELECT coalesce(r.graph, (
    SELECT graph FROM ripresa.flow_versions v
    WHERE (v.organisation_id, v.name, v.version) = (r.organisation_id, r.flow, r.version))) AS graph
FROM ripresa.runs r WHERE id = %(run_id)s
