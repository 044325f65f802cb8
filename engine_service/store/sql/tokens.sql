-- name: bearer
-- The worker's and the owner's tokens have no member's row. Their one role is their name.
SELECT a.ordinality, t.organisation_id, t.member, coalesce(m.roles, ARRAY[t.member]) AS roles,
    t.may_act_for, t.may_decide_for, t.approval_id::text
FROM jsonb_array_elements_text(%(rows)s) WITH ORDINALITY a(hash)
    CROSS JOIN LATERAL (SELECT * FROM ripresa.tokens WHERE hash = decode(a.hash, 'base64') LIMIT 1) t
    LEFT JOIN LATERAL (
    SELECT roles, email FROM ripresa.members
    WHERE (organisation_id, name) = (t.organisation_id, t.member) LIMIT 1) m ON true
WHERE t.revoked_at IS NULL AND (t.expires_at IS NULL OR t.expires_at > now())
    -- A mail's link works while its member is an approver at the address that it was mailed to,
    -- which is kept as its description.
    AND (t.approval_id IS NULL OR (m.roles @> '{approver}' AND m.email = t.description))

-- name: agent
SELECT a.ordinality, t.organisation_id, t.connection
FROM jsonb_array_elements_text(%(rows)s) WITH ORDINALITY a(hash),
    LATERAL (SELECT * FROM ripresa.agent_tokens WHERE hash = decode(a.hash, 'base64') LIMIT 1) t
WHERE t.revoked_at IS NULL AND (t.expires_at IS NULL OR t.expires_at > now())

-- name: add
-- The update changes nothing. It makes a statement that is sent twice return its row again.
INSERT INTO ripresa.tokens (
    id, hash, organisation_id, member, description, may_act_for, may_decide_for, expires_at)
VALUES (%(id)s, %(hash)s, %(organisation_id)s, %(member)s, %(description)s, %(may_act_for)s,
    %(may_decide_for)s, now() + %(lifetime)s::interval)
ON CONFLICT (hash) DO UPDATE SET hash = excluded.hash
RETURNING @member_token

-- name: add_links
-- Returns those whose member still exists.
WITH asked AS MATERIALIZED (
    SELECT a.* FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        id uuid, hash text, organisation_id bigint, member text, email text, approval_id uuid,
        expires_at timestamptz
    )) WITH ORDINALITY a, LATERAL (
        SELECT FROM ripresa.members
        WHERE (organisation_id, name) = (a.organisation_id, a.member) FOR KEY SHARE) m
), added AS (
    INSERT INTO ripresa.tokens (
        id, hash, organisation_id, member, description, may_act_for, may_decide_for, approval_id,
        expires_at)
    SELECT id, decode(hash, 'base64'), organisation_id, member, email, false, false, approval_id,
        expires_at
    FROM asked
    ON CONFLICT DO NOTHING
)
SELECT ordinality FROM asked

-- name: add_for_agent
INSERT INTO ripresa.agent_tokens (id, hash, organisation_id, connection, description, expires_at)
SELECT %(id)s, %(hash)s, organisation_id, name, %(description)s, now() + %(lifetime)s::interval
FROM ripresa.connections
WHERE (organisation_id, name, origin) = (%(organisation_id)s, %(connection)s, %(origin)s) FOR KEY SHARE
RETURNING @agent_token

-- name: list
(SELECT @member_token FROM ripresa.tokens t
WHERE (organisation_id = %(organisation_id)s OR (organisation_id IS NULL AND %(organisation_id)s IS NULL))
    AND t.id < %(past_id)s AND t.approval_id IS NULL
ORDER BY t.id DESC LIMIT %(count)s)
UNION ALL
SELECT @agent_token FROM ripresa.agent_tokens t
WHERE organisation_id = %(organisation_id)s AND t.id < %(past_id)s
ORDER BY id DESC LIMIT %(count)s

-- name: revoke
WITH of_member AS (UPDATE ripresa.tokens @revoked RETURNING @member_token),
    of_agent AS (UPDATE ripresa.agent_tokens @revoked RETURNING @agent_token)
TABLE of_member UNION ALL TABLE of_agent

-- name: revoked
SET revoked_at = coalesce(revoked_at, now())
WHERE id = %(id)s AND organisation_id IS NOT DISTINCT FROM %(organisation_id)s::bigint

-- name: member_token
@token, '' AS agent

-- name: agent_token
id::text, '' AS member, description, false AS may_act_for, false AS may_decide_for, created_at,
expires_at, revoked_at, connection AS agent

-- name: forget_expired_links
WITH gone AS (
    DELETE FROM ripresa.tokens WHERE id IN (
        SELECT id FROM ripresa.tokens WHERE approval_id IS NOT NULL AND expires_at < now()
        LIMIT 50000 FOR UPDATE SKIP LOCKED)
    RETURNING 1)
SELECT count(*) FROM gone
