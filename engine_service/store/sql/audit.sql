-- name: record
INSERT INTO ripresa.audit (organisation_id, actor, via, action, subject, detail)
SELECT organisation_id, actor, via, action, subject, detail
FROM jsonb_to_recordset(%(rows)s) AS (
    organisation_id bigint, actor text, via text, action text, subject text, detail text)

-- name: list
-- Planned for its values, so that the filters not given fold away. The limit is hidden from the
-- planner. If old statistics promised fewer rows than that, it would read them all and sort them.
SELECT id, at, actor, via, action, subject, detail FROM ripresa.audit
WHERE organisation_id = %(organisation_id)s AND id < %(before)s
    AND (%(actor)s = '' OR actor = %(actor)s OR via = %(actor)s)
    AND (%(action)s = '' OR action = %(action)s)
    AND (%(subject)s = '' OR subject = %(subject)s)
    AND (%(since)s IS NULL OR at >= %(since)s) AND (%(until)s IS NULL OR at < %(until)s)
ORDER BY id DESC LIMIT (SELECT %(count)s)
