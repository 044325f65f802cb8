-- name: save
UPDATE ripresa.members SET stand_in = %(stand_in)s, stand_in_until = %(until)s
WHERE (organisation_id, name) = (%(organisation_id)s, %(member)s)
RETURNING groups

-- name: end
UPDATE ripresa.members SET stand_in = NULL, stand_in_until = NULL
WHERE (organisation_id, name) = (%(organisation_id)s, %(member)s) AND stand_in_until > now()
RETURNING true

-- name: list
SELECT name AS member, stand_in, stand_in_until AS until FROM ripresa.members
WHERE organisation_id = %(organisation_id)s AND stand_in_until > now() AND name > %(after)s
    AND %(involving)s IN ('', name, stand_in)
ORDER BY name LIMIT %(count)s
