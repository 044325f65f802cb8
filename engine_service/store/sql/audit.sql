-- name: record
INSERT INTO ripresa.audit (organisation_id, actor, via, action, subject, detail)
VALUES (%(organisation_id)s, %(actor)s, %(via)s, %(action)s, %(subject)s, %(detail)s)

-- name: list
SELECT id, at, actor, via, action, subject, detail FROM ripresa.audit
WHERE organisation_id = %(organisation_id)s AND id < %(before)s ORDER BY id DESC LIMIT %(count)s
