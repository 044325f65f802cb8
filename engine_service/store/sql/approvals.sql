-- name: settle
-- Applies a decision, or with none just looks. Either way an overdue approval times out first, so
-- a decision and a deadline meet on this one row and exactly one of them wins.
WITH asked AS (
    SELECT a.*, found.run_id
    FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
            id uuid, organisation_id bigint, outcome text, member text, comment text
        )) WITH ORDINALITY a,
        LATERAL (SELECT run_id FROM ripresa.approvals
            WHERE id = a.id AND organisation_id = a.organisation_id LIMIT 1) found
), locked AS MATERIALIZED (
    SELECT run_id FROM ripresa.waits WHERE run_id = ANY (ARRAY(SELECT run_id FROM asked))
    ORDER BY depth, run_id FOR UPDATE
), before AS MATERIALIZED (
    -- Locking gives each row as it is now, not as it was when the statement began.
    SELECT * FROM ripresa.approvals
    WHERE id = ANY (ARRAY(SELECT id FROM asked)) AND (SELECT count(*) FROM locked) >= 0
    ORDER BY id FOR UPDATE
), settlements AS MATERIALIZED (
    SELECT DISTINCT ON (id) id, b.run_id, b.overdue, a.outcome IS NOT NULL AS is_decision,
        CASE WHEN b.overdue THEN b.outcome_on_timeout ELSE a.outcome END AS outcome,
        CASE WHEN NOT b.overdue THEN a.member END AS member,
        CASE WHEN NOT b.overdue THEN decode(a.comment, 'base64') END AS comment
    FROM (SELECT *, deadline <= now() AS overdue FROM before) b JOIN asked a USING (id)
    WHERE b.outcome = 'pending' AND (b.overdue OR a.outcome IS NOT NULL)
    ORDER BY id, a.ordinality
), settled AS (
    UPDATE ripresa.approvals t SET (outcome, timed_out, decided_by, comment, settled_at) = (
        SELECT outcome, overdue, member, comment, now() FROM settlements WHERE id = t.id)
    WHERE id = ANY (ARRAY(SELECT id FROM settlements))
    RETURNING *
), nudge AS (
    -- A row in back-off keeps its time: a nudge must not use up its attempts faster.
    UPDATE ripresa.waits SET nudged = true, wake_at = CASE WHEN state = 'waiting' AND attempts = 0
        THEN least(wake_at, now()) ELSE wake_at END
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM settlements WHERE is_decision))
)
SELECT a.ordinality, id::text, t.run_id::text, flow, version, node_id, title, description,
    requested_by, requested_at, deadline, t.outcome, timed_out, decided_by, t.comment, settled_at
FROM (
    SELECT * FROM settled UNION ALL SELECT * FROM before WHERE id NOT IN (SELECT id FROM settled)
) t JOIN asked a USING (id)

-- name: read
SELECT id::text, t.run_id::text, flow, version, node_id, title, description,
    requested_by, requested_at, deadline, t.outcome, timed_out, decided_by, t.comment, settled_at
FROM ripresa.approvals t
WHERE id = %(id)s AND organisation_id = %(organisation_id)s
