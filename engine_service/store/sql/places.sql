-- The tables and the function are described in migrations/0005_queues.sql.

-- name: join
-- Puts runs at the end of their queues, in the order given. It passes over one that has ended.
WITH asked AS (
    SELECT *, nextval('ripresa.tickets') AS ticket
    FROM jsonb_to_recordset(%(rows)s) AS (run_id uuid, queues jsonb)
), unfinished AS (
    UPDATE ripresa.waits SET has_places = true
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM asked))
    RETURNING run_id
), joined AS (
    INSERT INTO ripresa.places (run_id, organisation_id, flow, stage, key, most, rule, ticket, state)
    SELECT a.run_id, %(organisation_id)s, %(flow)s, q.stage, q.key, q."limit", q.rule, a.ticket,
        CASE q.ordinality WHEN 1 THEN %(first_state)s ELSE 'later' END
    FROM asked a JOIN unfinished USING (run_id), ROWS FROM (
        jsonb_to_recordset(a.queues) AS (stage smallint, key text, "limit" integer, rule text)) WITH ORDINALITY q
    ON CONFLICT DO NOTHING
    RETURNING organisation_id, flow, stage, key, state, ticket
)
INSERT INTO ripresa.queue_changes (id, organisation_id, flow, stage, key)
SELECT min(ticket), organisation_id, flow, stage, key FROM joined WHERE state = 'waiting'
GROUP BY organisation_id, flow, stage, key

-- name: hand_out
SELECT * FROM ripresa.hand_out_places(%(rows)s)

-- name: review
INSERT INTO ripresa.queue_changes (organisation_id, flow) VALUES (%(organisation_id)s, %(flow)s)

-- name: any_in
SELECT run_id::text FROM ripresa.places
WHERE (organisation_id, flow, stage, key) = (%(organisation_id)s, %(flow)s, %(stage)s, %(key)s)
ORDER BY state, ticket LIMIT 1

-- name: position
SELECT p.stage, p.key, coalesce(
        (SELECT (concurrency ->> p.rule)::integer FROM ripresa.flows
            WHERE (organisation_id, name) = (p.organisation_id, p.flow)),
        p.most) AS "limit",
    (SELECT count(*) FROM ripresa.places
        WHERE (organisation_id, flow, stage, key, state) = (p.organisation_id, p.flow, p.stage, p.key, 'waiting')
            AND ticket < p.ticket) AS ahead,
    ARRAY(SELECT run_id::text FROM ripresa.places
        WHERE (organisation_id, flow, stage, key, state) = (p.organisation_id, p.flow, p.stage, p.key, 'granted')
        ORDER BY ticket LIMIT 10) AS holders
FROM (SELECT * FROM ripresa.places WHERE run_id = %(run_id)s OFFSET 0) p
WHERE p.state = 'waiting' AND p.stage >= 0
