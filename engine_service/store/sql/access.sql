-- name: bearer
SELECT t.organisation_id, coalesce(m.name, t.kind), coalesce(m.roles, ARRAY[t.kind])
FROM ripresa.tokens t
    LEFT JOIN LATERAL (SELECT * FROM ripresa.members WHERE id = t.member_id LIMIT 1) m ON true
WHERE t.hash = sha256(%(token)s) AND t.revoked_at IS NULL
    AND (t.expires_at IS NULL OR t.expires_at > now())

-- name: enrol
WITH organisation AS (
    INSERT INTO ripresa.organisations (name) VALUES (%(organisation)s)
    ON CONFLICT (name) DO UPDATE SET name = excluded.name
    RETURNING id
), member AS (
    INSERT INTO ripresa.members (organisation_id, name, roles)
    SELECT id, %(member)s, %(roles)s FROM organisation
    ON CONFLICT (organisation_id, name) DO UPDATE SET roles = excluded.roles
    RETURNING id, organisation_id
)
INSERT INTO ripresa.tokens (hash, kind, organisation_id, member_id)
SELECT sha256(%(token)s), 'member', organisation_id, id FROM member
ON CONFLICT DO NOTHING

-- name: enrol_worker
INSERT INTO ripresa.tokens (hash, kind) VALUES (sha256(%(token)s), 'worker') ON CONFLICT DO NOTHING
