-- name: sent_before
-- Sent by key, a signal may have gone to an earlier run with that key.
SELECT run_id::text, digest = %(digest)s FROM ripresa.signals
WHERE request_id = %(request_id)s AND run_id = ANY (ARRAY(
    SELECT %(run_id)s::uuid UNION ALL (
        SELECT id FROM ripresa.runs
        WHERE (organisation_id, flow, key) = (%(organisation_id)s, %(flow)s, %(key)s)
        ORDER BY ended_at DESC LIMIT 100)))

-- name: add
INSERT INTO ripresa.signals (organisation_id, run_id, name, payload, request_id, digest)
SELECT %(organisation_id)s, %(run_id)s, %(name)s, %(payload)s, %(request_id)s, %(digest)s
WHERE (SELECT count(payload) FROM ripresa.signals WHERE run_id = %(run_id)s) < %(most)s
RETURNING true

-- name: oldest
SELECT a.ordinality, s.id, s.payload
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        run_id uuid, name text, until timestamptz, taken bigint[]
    )) WITH ORDINALITY a,
    LATERAL (
        SELECT id, payload FROM ripresa.signals
        WHERE run_id = a.run_id AND name = a.name AND payload IS NOT NULL
            AND received_at <= a.until AND id <> ALL (a.taken)
        ORDER BY run_id, id LIMIT 1) s
