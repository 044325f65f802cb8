-- name: save
INSERT INTO ripresa.webhooks (organisation_id, name, slug, scheme, secret_count, secrets)
VALUES (%(organisation_id)s, %(name)s, %(slug)s, %(scheme)s, %(secret_count)s, %(secrets)s)
ON CONFLICT (organisation_id, name) DO UPDATE SET scheme = excluded.scheme,
    secret_count = excluded.secret_count, secrets = excluded.secrets
RETURNING name, slug, scheme, secret_count

-- name: by_slug
SELECT a.ordinality, w.organisation_id, w.name
FROM jsonb_array_elements_text(%(rows)s) WITH ORDINALITY a(slug),
    LATERAL (SELECT * FROM ripresa.webhooks WHERE slug = a.slug LIMIT 1) w

-- name: read
SELECT a.ordinality, w.organisation_id, w.name, w.scheme, w.secrets
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (organisation_id bigint, name text)) WITH ORDINALITY a,
    LATERAL (SELECT * FROM ripresa.webhooks
        WHERE (organisation_id, name) = (a.organisation_id, a.name) LIMIT 1) w

-- name: list
SELECT name, slug, scheme, secret_count FROM ripresa.webhooks
WHERE organisation_id = %(organisation_id)s AND name > %(after)s ORDER BY name LIMIT %(count)s

-- name: delete
WITH missed AS (
    DELETE FROM ripresa.missed_deliveries
    WHERE (organisation_id, webhook) = (%(organisation_id)s, %(name)s)
)
DELETE FROM ripresa.webhooks WHERE (organisation_id, name) = (%(organisation_id)s, %(name)s)
RETURNING true

-- name: lock_all
SELECT organisation_id, name, scheme, secrets FROM ripresa.webhooks FOR UPDATE
