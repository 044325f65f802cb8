-- name: page
-- The rows from a position on, up to a budget of bytes, and the continuation that holds the open
-- steps. One statement, so that no step is seen twice or not at all.
SELECT r.ended_at IS NOT NULL,
    coalesce((SELECT continuation FROM ripresa.waits WHERE run_id = r.id), r.continuation),
    coalesce(array_agg(s.steps ORDER BY s.last_position) FILTER (WHERE s.before < %(bytes)s), '{}'),
    coalesce(bool_or(s.before >= %(bytes)s), false)
FROM ripresa.runs r LEFT JOIN LATERAL (
    SELECT steps, last_position,
        sum(octet_length(steps)) OVER (ORDER BY last_position) - octet_length(steps) AS before
    FROM ripresa.steps WHERE run_id = r.id AND last_position >= %(position)s
    ORDER BY last_position LIMIT %(count)s
) s ON true
WHERE r.id = %(run_id)s AND r.organisation_id = %(organisation_id)s
GROUP BY r.id
