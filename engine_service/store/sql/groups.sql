-- Those that write follow `lock` in members.sql, so that they take turns with changes to members.

-- name: save
-- `IN` makes a hash of the members, where `= ANY` would go through them all for each row.
WITH created AS (
    INSERT INTO ripresa.groups (organisation_id, name) VALUES (%(organisation_id)s, %(name)s)
    ON CONFLICT DO NOTHING
), changed AS (
    UPDATE ripresa.members SET groups = CASE WHEN %(name)s::text = ANY (groups)
        THEN array_remove(groups, %(name)s::text) ELSE array_append(groups, %(name)s::text) END
    WHERE organisation_id = %(organisation_id)s
        AND (name IN (SELECT unnest(%(members)s::text[]))) <> (%(name)s::text = ANY (groups))
    RETURNING groups
)
SELECT true FROM changed WHERE %(name)s::text = ANY (groups) LIMIT 1

-- name: delete
WITH emptied AS (
    UPDATE ripresa.members SET groups = array_remove(groups, %(name)s::text)
    WHERE organisation_id = %(organisation_id)s AND %(name)s::text = ANY (groups)
)
DELETE FROM ripresa.groups WHERE (organisation_id, name) = (%(organisation_id)s, %(name)s)
RETURNING true

-- name: named
WITH wanted AS (@all AND name = ANY (%(names)s::text[])), @with_members

-- name: list
WITH wanted AS (@all AND name > %(after)s ORDER BY name LIMIT %(count)s), @with_members

-- name: all
SELECT name FROM ripresa.groups WHERE organisation_id = %(organisation_id)s

-- name: with_members
-- Only groups from the first that is wanted to the last are gathered, or a page would cost them all.
filled AS MATERIALIZED (
    SELECT group_name, array_agg(name ORDER BY name) AS members
    FROM ripresa.members, LATERAL (SELECT unnest(groups) COLLATE "C") AS its (group_name)
    WHERE organisation_id = %(organisation_id)s AND groups <> '{}'
        AND group_name BETWEEN (SELECT min(name) FROM wanted) AND (SELECT max(name) FROM wanted)
    GROUP BY group_name
)
SELECT g.name, coalesce(f.members, '{}') AS members
FROM wanted g LEFT JOIN filled f ON f.group_name = g.name ORDER BY g.name
