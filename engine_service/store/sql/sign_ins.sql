-- name: bearer
-- A token's expiry is not looked at: no session is made to outlast it.
SELECT a.ordinality, m.organisation_id, m.name, m.roles
FROM jsonb_array_elements_text(%(rows)s) WITH ORDINALITY a(hash),
    LATERAL (SELECT * FROM ripresa.sessions WHERE hash = decode(a.hash, 'base64') LIMIT 1) s,
    LATERAL (
    SELECT organisation_id, member FROM ripresa.tokens WHERE id = s.token_id AND revoked_at IS NULL
    UNION ALL
    SELECT organisation_id, member FROM ripresa.identities WHERE id = s.identity_id LIMIT 1) whose,
    LATERAL (
    SELECT * FROM ripresa.members
    WHERE (organisation_id, name) = (whose.organisation_id, whose.member) LIMIT 1) m
WHERE s.expires_at > now()

-- name: begin_with_token
INSERT INTO ripresa.sessions (hash, token_id, expires_at)
SELECT %(hash)s, id, least(expires_at, now() + %(lifetime)s::interval) FROM ripresa.tokens
WHERE hash = %(token_hash)s FOR KEY SHARE
@once

-- name: begin_with_identity
INSERT INTO ripresa.sessions (hash, identity_id, expires_at)
SELECT %(hash)s, id, now() + %(lifetime)s::interval FROM ripresa.identities
WHERE (issuer, subject) = (%(issuer)s, %(subject)s)
    AND organisation_id = (SELECT id FROM ripresa.organisations WHERE name = %(organisation)s)
FOR KEY SHARE
@once

-- name: once
-- The update changes nothing. It makes a statement that is sent twice return its row again.
ON CONFLICT (hash) DO UPDATE SET hash = excluded.hash RETURNING expires_at

-- name: end
DELETE FROM ripresa.sessions WHERE hash = %(hash)s

-- name: add_ticket
INSERT INTO ripresa.sign_in_tickets (hash, issuer, subject, expires_at)
VALUES (%(hash)s, %(issuer)s, %(subject)s, now() + %(lifetime)s::interval)
@once

-- name: take_ticket
DELETE FROM ripresa.sign_in_tickets WHERE hash = %(hash)s AND expires_at > now()
RETURNING issuer, subject

-- name: forget_expired
WITH tickets AS (DELETE FROM ripresa.sign_in_tickets WHERE expires_at < now())
DELETE FROM ripresa.sessions WHERE hash = ANY (ARRAY(
    SELECT hash FROM ripresa.sessions WHERE expires_at < now() LIMIT 50000 FOR UPDATE SKIP LOCKED))
