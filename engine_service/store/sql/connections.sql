-- name: save
INSERT INTO ripresa.connections (organisation_id, name, origin, credential_names, credentials)
VALUES (%(organisation_id)s, %(name)s, %(origin)s, %(credential_names)s, %(credentials)s)
ON CONFLICT (organisation_id, name) DO UPDATE SET origin = excluded.origin,
    credential_names = excluded.credential_names, credentials = excluded.credentials

-- name: limit
UPDATE ripresa.connections SET rate = %(rate)s, rate_period = %(rate_period)s, concurrency = %(concurrency)s
WHERE (organisation_id, name) = (%(organisation_id)s, %(name)s)

-- name: read
SELECT a.ordinality, c.organisation_id, c.name, c.origin, c.credential_names, c.credentials,
    c.rate IS NOT NULL OR c.concurrency IS NOT NULL AS is_limited
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (organisation_id bigint, name text)) WITH ORDINALITY a,
    LATERAL (SELECT * FROM ripresa.connections
        WHERE (organisation_id, name) = (a.organisation_id, a.name) LIMIT 1) c

-- name: origins
SELECT name, origin FROM ripresa.connections
WHERE organisation_id = %(organisation_id)s AND name = ANY(%(names)s)

-- name: list
SELECT name, origin, credential_names, rate, rate_period, concurrency FROM ripresa.connections
WHERE organisation_id = %(organisation_id)s AND name > %(after)s ORDER BY name LIMIT %(count)s

-- name: delete
DELETE FROM ripresa.connections WHERE (organisation_id, name) = (%(organisation_id)s, %(name)s)
RETURNING true

-- name: sample
SELECT organisation_id, name, origin, credential_names, credentials FROM ripresa.connections
WHERE credentials IS NOT NULL ORDER BY organisation_id, name LIMIT 100

-- name: lock_all
SELECT organisation_id, name, origin, credential_names, credentials FROM ripresa.connections
WHERE credentials IS NOT NULL FOR UPDATE
