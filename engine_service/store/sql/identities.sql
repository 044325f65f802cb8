-- name: link
-- Gives the member who has the identity now, who may be another. No row if there is no such member.
INSERT INTO ripresa.identities (organisation_id, member, issuer, subject)
SELECT organisation_id, name, %(issuer)s, %(subject)s FROM ripresa.members
WHERE (organisation_id, name) = (%(organisation_id)s, %(member)s) FOR KEY SHARE
ON CONFLICT (issuer, subject, organisation_id) DO UPDATE SET member = identities.member
RETURNING member

-- name: unlink
DELETE FROM ripresa.identities
WHERE (issuer, subject, organisation_id, member)
    = (%(issuer)s, %(subject)s, %(organisation_id)s, %(member)s)
RETURNING true

-- name: list
SELECT id, member, issuer, subject FROM ripresa.identities
WHERE organisation_id = %(organisation_id)s AND (%(member)s = '' OR member = %(member)s)
    AND (member, id) > (%(after_member)s, %(after_id)s)
ORDER BY member, id LIMIT %(count)s

-- name: members
SELECT o.name AS organisation, i.member
FROM ripresa.identities i,
    LATERAL (SELECT name FROM ripresa.organisations WHERE id = i.organisation_id LIMIT 1) o
WHERE (i.issuer, i.subject) = (%(issuer)s, %(subject)s)
