-- Those that write follow `lock` in members.sql, so that they take turns with changes to members.

-- name: save
WITH created AS (
    INSERT INTO ripresa.groups (organisation_id, name) VALUES (%(organisation_id)s, %(name)s)
    ON CONFLICT DO NOTHING
), changed AS (
    UPDATE ripresa.members SET groups = CASE WHEN name = ANY (%(members)s::text[])
        THEN array_append(groups, %(name)s::text) ELSE array_remove(groups, %(name)s::text) END
    WHERE organisation_id = %(organisation_id)s
        AND (name = ANY (%(members)s::text[])) <> (%(name)s::text = ANY (groups))
    RETURNING name
)
SELECT true FROM changed WHERE name = ANY (%(members)s::text[]) LIMIT 1

-- name: delete
WITH emptied AS (
    UPDATE ripresa.members SET groups = array_remove(groups, %(name)s::text)
    WHERE organisation_id = %(organisation_id)s AND %(name)s::text = ANY (groups)
)
DELETE FROM ripresa.groups WHERE (organisation_id, name) = (%(organisation_id)s, %(name)s)
RETURNING true

-- name: named
@with_members AND g.name = ANY (%(names)s::text[])

-- name: list
@with_members AND g.name > %(after)s ORDER BY g.name LIMIT %(count)s

-- name: with_members
WITH filled AS MATERIALIZED (
    SELECT group_name, array_agg(name ORDER BY name) AS members
    FROM ripresa.members, unnest(groups) AS group_name
    WHERE organisation_id = %(organisation_id)s GROUP BY group_name
)
SELECT g.name, coalesce(f.members, '{}') AS members
FROM ripresa.groups g LEFT JOIN filled f ON f.group_name = g.name
WHERE g.organisation_id = %(organisation_id)s
