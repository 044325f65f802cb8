-- name: record
INSERT INTO ripresa.audit (organisation_id, actor, via, action, subject, detail)
SELECT organisation_id, actor, via, action, subject, detail
FROM jsonb_to_recordset(%(rows)s) AS (
    organisation_id bigint, actor text, via text, action text, subject text, detail text)

-- name: list
SELECT id, at, actor, via, action, subject, detail FROM ripresa.audit
WHERE organisation_id = %(organisation_id)s AND id < %(before)s ORDER BY id DESC LIMIT %(count)s
