-- name: read
SELECT layout FROM ripresa.layouts WHERE (organisation_id, name) = (%(organisation_id)s, %(name)s)

-- name: save
INSERT INTO ripresa.layouts (organisation_id, name, layout) VALUES (%(organisation_id)s, %(name)s, %(layout)s)
ON CONFLICT (organisation_id, name) DO UPDATE SET layout = excluded.layout

-- name: delete
DELETE FROM ripresa.layouts WHERE (organisation_id, name) = (%(organisation_id)s, %(name)s)
