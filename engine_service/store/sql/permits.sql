-- The table and the function are described in migrations/0005_queues.sql.

-- name: hand_out
SELECT * FROM ripresa.hand_out_permits(%(rows)s, %(lease)s, %(transit)s)

-- name: leave
DELETE FROM ripresa.permits WHERE (run_id, visit) = (%(run_id)s, %(visit)s) AND attempt IS NULL

-- name: awaited
-- The connections for which some attempt waits. It steps through the index from one to the next.
WITH RECURSIVE awaited AS (
    (SELECT organisation_id, connection FROM ripresa.permits WHERE busy_until IS NULL ORDER BY 1, 2 LIMIT 1)
    UNION ALL
    SELECT later.* FROM awaited a, LATERAL (
        SELECT organisation_id, connection FROM ripresa.permits
        WHERE busy_until IS NULL AND (organisation_id, connection) > (a.organisation_id, a.connection)
        ORDER BY 1, 2 LIMIT 1) later
)
SELECT organisation_id, connection FROM awaited
