-- name: listening
-- The newest version of each flow that the event may start or signal.
SELECT a.ordinality, (
    SELECT json_object_agg(name, newest ORDER BY name) FROM (
        SELECT name, newest FROM ripresa.flows
        WHERE (organisation_id, event) = (a.organisation_id, a.event)
        UNION
        SELECT f.name, f.newest FROM ripresa.signal_routes r, LATERAL (
            SELECT * FROM ripresa.flows
            WHERE (organisation_id, name) = (r.organisation_id, r.flow) LIMIT 1) f
        WHERE (r.organisation_id, r.event) = (a.organisation_id, a.event) AND f.newest >= f.oldest
    ) listeners) AS versions,
    (SELECT true FROM ripresa.webhooks
        WHERE (organisation_id, name) = (a.organisation_id, a.event)) AS is_webhook
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (organisation_id bigint, event text)) WITH ORDINALITY a

-- name: set_signal_events
WITH dropped AS (
    DELETE FROM ripresa.signal_routes
    WHERE (organisation_id, flow) = (%(organisation_id)s, %(flow)s) AND event <> ALL (%(events)s::text[])
)
INSERT INTO ripresa.signal_routes (organisation_id, event, flow)
SELECT %(organisation_id)s, unnest(%(events)s::text[]), %(flow)s
ON CONFLICT DO NOTHING

-- name: keep
-- Gives a row for each signal that is kept, by this statement or an earlier one. A run may have
-- collected that one since, and even have ended.
WITH asked AS (
    SELECT a.*, k.count, k.is_kept OR (
            SELECT true FROM ripresa.signals
            WHERE request_id = a.request_id AND run_id = ANY (@latest_runs_of_key) LIMIT 1
        ) AS is_repeat,
        row_number() OVER (PARTITION BY organisation_id, flow, key ORDER BY ordinality)
    FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
            organisation_id bigint, flow text, key text, name text, payload integer[],
            request_id text, digest text, event text
        )) WITH ORDINALITY a,
        LATERAL (
            SELECT count(*), bool_or(request_id = a.request_id) AS is_kept FROM ripresa.kept_signals
            WHERE (organisation_id, flow, key) = (a.organisation_id, a.flow, a.key)) k
), taken AS (
    SELECT * FROM asked WHERE is_repeat OR count + row_number <= %(most)s::integer ORDER BY ordinality
), added AS (
    INSERT INTO ripresa.kept_signals (
        organisation_id, flow, key, request_id, id, name, payload, digest, event)
    SELECT organisation_id, flow, key, request_id,
        nextval(pg_get_serial_sequence('ripresa.signals', 'id')), name,
        substr(%(blobs)s::bytea, payload[1], payload[2]), decode(digest, 'base64'), event
    FROM taken WHERE is_repeat IS NOT TRUE
    ON CONFLICT DO NOTHING
)
SELECT ordinality FROM taken

-- name: has_kept
SELECT a.ordinality
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        organisation_id bigint, flow text, key text
    )) WITH ORDINALITY a,
    LATERAL (SELECT FROM ripresa.kept_signals
        WHERE (organisation_id, flow, key) = (a.organisation_id, a.flow, a.key) LIMIT 1) k

-- name: hand_over
-- The caller holds the run's wait row, so no other signal can be on its way into the mailbox.
WITH kept AS (
    DELETE FROM ripresa.kept_signals
    WHERE (organisation_id, flow, key) = (%(organisation_id)s, %(flow)s, %(key)s)
        AND (SELECT true FROM ripresa.waits WHERE run_id = %(run_id)s)
    RETURNING *
)
INSERT INTO ripresa.signals (id, organisation_id, run_id, name, payload, request_id, digest, received_at)
OVERRIDING SYSTEM VALUE
SELECT id, organisation_id, %(run_id)s, name, payload, request_id, digest, received_at FROM kept
WHERE request_id <> ALL (ARRAY(
    SELECT request_id FROM ripresa.signals WHERE run_id = %(run_id)s AND request_id IS NOT NULL))

-- name: list_kept
SELECT id, flow, key, name, event, received_at FROM ripresa.kept_signals
WHERE organisation_id = %(organisation_id)s AND id > 0 AND (%(before)s IS NULL OR id < %(before)s)
    AND (%(flow)s IS NULL OR flow = %(flow)s) AND (%(key)s IS NULL OR key = %(key)s)
ORDER BY id DESC LIMIT %(count)s

-- name: forget_kept
WITH gone AS (
    DELETE FROM ripresa.kept_signals WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM ripresa.kept_signals WHERE received_at < now() - %(age)s::interval
        ORDER BY received_at LIMIT 1000 FOR UPDATE SKIP LOCKED))
    RETURNING organisation_id, flow, key, name, event
)
SELECT organisation_id, flow, key, name, (
    SELECT name FROM ripresa.webhooks WHERE (organisation_id, name) = (g.organisation_id, g.event)
) AS webhook
FROM gone g
