-- name: save
-- The flow's row is the lock: concurrent saves take turns, and each gets a version of its own.
WITH flow AS (
    INSERT INTO ripresa.flows AS f (organisation_id, name, version, digest)
    SELECT %(organisation_id)s, %(name)s, 1, sha256(%(graph)s)
    WHERE coalesce(%(expected)s::integer, 0) = 0 OR EXISTS (
        SELECT FROM ripresa.flows WHERE organisation_id = %(organisation_id)s AND name = %(name)s)
    ON CONFLICT (organisation_id, name) DO UPDATE
    SET version = f.version + (f.digest <> excluded.digest)::integer, digest = excluded.digest
    WHERE f.version = coalesce(%(expected)s::integer, f.version)
    RETURNING organisation_id, name, version
), saved AS (
    INSERT INTO ripresa.flow_versions (organisation_id, name, version, graph, saved_by)
    SELECT organisation_id, name, version, %(graph)s, %(saved_by)s FROM flow
    ON CONFLICT DO NOTHING
)
SELECT version FROM flow

-- name: newest
SELECT version FROM ripresa.flows WHERE organisation_id = %(organisation_id)s AND name = %(name)s

-- name: read
SELECT name, version, graph, saved_by, saved_at FROM ripresa.flow_versions
WHERE organisation_id = %(organisation_id)s AND name = %(name)s AND version = %(version)s
