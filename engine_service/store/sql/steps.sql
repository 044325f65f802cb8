-- name: page
-- The rows from a position on, up to a count of steps and a budget of bytes,
-- and the continuation that holds the open
-- steps. One statement, so that no step is seen twice or not at all.
SELECT a.ordinality, size, r.ended_at IS NOT NULL AS run_has_ended,
    CASE WHEN size <= a.most_bytes THEN state.continuation END AS continuation,
    CASE WHEN size <= a.most_bytes THEN ARRAY(
        SELECT steps FROM ripresa.steps
        WHERE run_id = r.id AND last_position BETWEEN a.position AND page.last_position
        ORDER BY last_position) END AS packed_steps,
    page.has_more,
    coalesce((SELECT max(last_position) FROM ripresa.steps WHERE run_id = r.id), -1) AS last_position
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        run_id uuid, organisation_id bigint, position integer, count integer, most_bytes integer
    )) WITH ORDINALITY a,
    LATERAL (SELECT * FROM ripresa.runs WHERE id = a.run_id LIMIT 1) r,
    LATERAL (SELECT coalesce(
        (SELECT continuation FROM ripresa.waits WHERE run_id = r.id), r.continuation) OFFSET 0
    ) state(continuation),
    LATERAL (
        SELECT max(last_position) FILTER (WHERE is_wanted) AS last_position,
            coalesce(sum(bytes) FILTER (WHERE is_wanted), 0) AS bytes,
            coalesce(bool_or(NOT is_wanted), false) AS has_more
        FROM (
            SELECT last_position, length(steps) AS bytes,
                sum(length(steps)) OVER in_order - length(steps) < %(bytes)s
                    AND lag(last_position, 1, -1) OVER in_order - a.position::bigint < a.count - 1 AS is_wanted
            FROM ripresa.steps WHERE run_id = r.id AND last_position >= a.position
            WINDOW in_order AS (ORDER BY last_position)
            ORDER BY last_position LIMIT a.count + 1) s
    ) page,
    LATERAL (SELECT page.bytes + coalesce(length(state.continuation), 0)) measured(size)
WHERE r.organisation_id = a.organisation_id
