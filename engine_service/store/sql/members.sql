-- name: add_organisation
INSERT INTO ripresa.organisations (name) VALUES (%(name)s) ON CONFLICT DO NOTHING RETURNING id

-- name: organisation
SELECT id FROM ripresa.organisations WHERE name = %(name)s

-- name: organisations
SELECT name FROM ripresa.organisations WHERE name > %(after)s ORDER BY name LIMIT %(count)s

-- name: lock
-- Changes to an organisation's members take turns, so two admins cannot each remove the other.
SELECT FROM ripresa.organisations WHERE id = %(organisation_id)s FOR NO KEY UPDATE

-- name: save
-- A member who loses the approver role loses the links in their mail, even if the role comes back.
WITH ended AS (
    DELETE FROM ripresa.tokens WHERE (organisation_id, member) = (%(organisation_id)s, %(name)s)
        AND approval_id IS NOT NULL AND 'approver' <> ALL (%(roles)s::text[])
)
INSERT INTO ripresa.members (organisation_id, name, roles, email, locale)
VALUES (%(organisation_id)s, %(name)s, %(roles)s, %(email)s, %(locale)s)
ON CONFLICT (organisation_id, name) DO UPDATE
SET roles = excluded.roles, email = excluded.email, locale = excluded.locale

-- name: delete
-- Their ballots stay: pending approvals still name them, and they may be made again.
WITH no_longer_a_stand_in AS (
    UPDATE ripresa.members SET stand_in = NULL, stand_in_until = NULL
    WHERE (organisation_id, stand_in) = (%(organisation_id)s, %(name)s)
)
DELETE FROM ripresa.members WHERE (organisation_id, name) = (%(organisation_id)s, %(name)s)
RETURNING true

-- name: has_admin
SELECT true FROM ripresa.members
WHERE organisation_id = %(organisation_id)s AND roles @> '{admin}' LIMIT 1

-- name: named
SELECT name, roles, email, locale FROM ripresa.members
WHERE organisation_id = %(organisation_id)s AND name = ANY (%(names)s::text[])

-- name: list
SELECT name, roles, email, locale FROM ripresa.members
WHERE organisation_id = %(organisation_id)s AND name > %(after)s ORDER BY name LIMIT %(count)s

-- name: directory
SELECT a.ordinality, d.*
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (organisation_id bigint)) WITH ORDINALITY a, LATERAL (
    SELECT @directory_columns
    FROM ripresa.members WHERE organisation_id = a.organisation_id AND roles @> '{approver}') d

-- name: part_of_directory
-- A member may be found twice, which makes no difference to the columns.
SELECT a.ordinality, d.*
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
    organisation_id bigint, members text[], groups text[], stand_in text
)) WITH ORDINALITY a, LATERAL (
    WITH found AS (
        SELECT m.* FROM unnest(a.members) AS wanted, LATERAL (@wanted_member) m
        UNION ALL
        SELECT * FROM ripresa.members
        WHERE organisation_id = a.organisation_id AND (groups && a.groups OR stand_in = a.stand_in)
            -- Spares the search when it can find nobody.
            AND (a.groups <> '{}' OR a.stand_in <> '')
    ), their_stand_ins AS (
        SELECT m.* FROM (SELECT stand_in FROM found WHERE stand_in_until > now()) AS f (wanted),
            LATERAL (@wanted_member) m
    )
    SELECT @directory_columns
    FROM (TABLE found UNION ALL TABLE their_stand_ins) m WHERE roles @> '{approver}') d

-- name: wanted_member
SELECT * FROM ripresa.members WHERE (organisation_id, name) = (a.organisation_id, wanted) LIMIT 1

-- name: directory_columns
json_object_agg(name, email <> '' ORDER BY name) AS has_email,
json_object_agg(name, groups) FILTER (WHERE groups <> '{}') AS groups,
json_object_agg(name, stand_in) FILTER (WHERE stand_in_until > now()) AS stand_ins

-- name: save_stand_in
UPDATE ripresa.members SET stand_in = %(stand_in)s, stand_in_until = %(until)s
WHERE (organisation_id, name) = (%(organisation_id)s, %(member)s)
RETURNING groups

-- name: end_stand_in
UPDATE ripresa.members SET stand_in = NULL, stand_in_until = NULL
WHERE (organisation_id, name) = (%(organisation_id)s, %(member)s) AND stand_in_until > now()
RETURNING true

-- name: stand_ins
SELECT name AS member, stand_in, stand_in_until AS until FROM ripresa.members
WHERE organisation_id = %(organisation_id)s AND stand_in_until > now() AND name > %(after)s
    AND %(involving)s IN ('', name, stand_in)
ORDER BY name LIMIT %(count)s
