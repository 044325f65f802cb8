-- name: has_receipt
SELECT a.ordinality
FROM jsonb_array_elements_text(%(rows)s) WITH ORDINALITY a(digest),
    LATERAL (SELECT FROM ripresa.receipts WHERE digest = decode(a.digest, 'base64') LIMIT 1) r

-- name: add_receipts
-- In order, so that two engines which write the same ones cannot deadlock.
WITH added AS (
    INSERT INTO ripresa.receipts (digest)
    SELECT decode(digest, 'base64') FROM jsonb_array_elements_text(%(rows)s) a(digest) ORDER BY 1
    ON CONFLICT DO NOTHING
)
SELECT 1 AS ordinality

-- name: add_missed
-- Adds the newest `most` of each webhook and outcome, and removes as many of the older ones as
-- would be over that. What another engine is removing is left to it.
WITH given AS (
    SELECT *, row_number() OVER (PARTITION BY organisation_id, webhook, outcome ORDER BY id DESC)
    FROM jsonb_to_recordset(%(rows)s) AS a(
        organisation_id bigint, webhook text, outcome text, id uuid, received_at timestamptz,
        event_type text, event_id text, reason text, message text)
), added AS (
    INSERT INTO ripresa.missed_deliveries (
        organisation_id, webhook, outcome, id, received_at, event_type, event_id, reason, message)
    SELECT organisation_id, webhook, outcome, id, received_at, event_type, event_id, reason,
        decode(message, 'base64')
    FROM given WHERE row_number <= %(most)s::integer
    ON CONFLICT DO NOTHING
    RETURNING organisation_id, webhook, outcome
), surplus AS (
    SELECT old.ctid
    FROM (SELECT organisation_id, webhook, outcome, count(*) FROM added GROUP BY 1, 2, 3) a, LATERAL (
        SELECT ctid FROM ripresa.missed_deliveries
        WHERE (organisation_id, webhook, outcome) = (a.organisation_id, a.webhook, a.outcome)
        ORDER BY id DESC OFFSET %(most)s::integer - a.count) old
), removed AS (
    DELETE FROM ripresa.missed_deliveries WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM ripresa.missed_deliveries WHERE ctid = ANY (ARRAY(TABLE surplus))
        FOR UPDATE SKIP LOCKED))
)
SELECT 1 AS ordinality

-- name: list_missed
SELECT organisation_id, webhook, outcome, id::text, received_at, event_type, event_id, reason, message
FROM ripresa.missed_deliveries m
WHERE organisation_id = %(organisation_id)s AND id < %(past_id)s
    AND (%(webhook)s = '' OR webhook = %(webhook)s) AND (%(outcome)s = '' OR outcome = %(outcome)s)
ORDER BY m.id DESC LIMIT %(count)s

-- name: forget_receipts
WITH gone AS (
    DELETE FROM ripresa.receipts WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM ripresa.receipts WHERE received_at < now() - %(age)s::interval
        ORDER BY received_at LIMIT 5000 FOR UPDATE SKIP LOCKED))
    RETURNING true
)
SELECT count(*) FROM gone

-- name: forget_missed
DELETE FROM ripresa.missed_deliveries WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM ripresa.missed_deliveries WHERE received_at < now() - %(age)s::interval
    FOR UPDATE SKIP LOCKED))
