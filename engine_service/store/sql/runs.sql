-- name: read
SELECT a.ordinality,
    r.id::text, r.organisation_id, r.flow, r.version, r.labels, r.started_by, r.started_at,
    r.outcome, r.ended_at, r.output, r.reason, r.message, r.node_id,
    w.node_id, w.kind, w.approval_id::text, w.attempts,
    CASE WHEN w.state = 'waiting' THEN w.wake_at END, w.last_error,
    CASE WHEN a.with_input THEN r.input END,
    CASE WHEN a.with_continuation THEN coalesce(w.continuation, r.continuation) END
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        run_id uuid, organisation_id bigint, with_input boolean, with_continuation boolean
    )) WITH ORDINALITY a
    CROSS JOIN LATERAL (SELECT * FROM ripresa.runs WHERE id = a.run_id LIMIT 1) r
    LEFT JOIN LATERAL (SELECT * FROM ripresa.waits WHERE run_id = a.run_id LIMIT 1) w ON true
WHERE r.organisation_id = coalesce(a.organisation_id, r.organisation_id)

-- name: by_request
SELECT id::text, flow, version, graph, input FROM ripresa.runs
WHERE organisation_id = %(organisation_id)s AND request_id = %(request_id)s

-- name: states
-- A run that has no wait row has ended.
SELECT run_id::text, state FROM ripresa.waits WHERE run_id = ANY (%(run_ids)s::uuid[])
