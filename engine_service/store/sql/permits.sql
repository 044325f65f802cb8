-- The table and the function are described in migrations/0005_queues.sql.

-- name: hand_out
SELECT * FROM ripresa.hand_out_permits(%(rows)s, %(lease)s, %(transit)s)

-- name: leave
DELETE FROM ripresa.permits WHERE (run_id, visit) = (%(run_id)s, %(visit)s) AND attempt IS NULL

-- name: to_look_at
-- The connections for which some attempt waits, and those that have a lapsed permit to remove. It
-- steps through each index from one connection to the next.
WITH RECURSIVE awaited AS (
    (SELECT organisation_id, connection FROM ripresa.permits WHERE busy_until IS NULL ORDER BY 1, 2 LIMIT 1)
    UNION ALL
    SELECT later.* FROM awaited a, LATERAL (
        SELECT organisation_id, connection FROM ripresa.permits
        WHERE busy_until IS NULL AND (organisation_id, connection) > (a.organisation_id, a.connection)
        ORDER BY 1, 2 LIMIT 1) later
), granted AS (
    (SELECT @first_to_lapse ORDER BY 1, 2, 3 LIMIT 1)
    UNION ALL
    SELECT later.* FROM granted g, LATERAL (
        SELECT @first_to_lapse AND (organisation_id, connection) > (g.organisation_id, g.connection)
        ORDER BY 1, 2, 3 LIMIT 1) later
)
SELECT organisation_id, connection FROM awaited
UNION SELECT organisation_id, connection FROM granted WHERE lapses_at <= now()

-- name: first_to_lapse
organisation_id, connection, greatest(busy_until, counts_until) AS lapses_at
FROM ripresa.permits WHERE busy_until IS NOT NULL
