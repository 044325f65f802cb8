-- name: page
-- The rows from a position on, up to a budget of bytes, and the continuation that holds the open
-- steps. One statement, so that no step is seen twice or not at all.
SELECT a.ordinality, size, r.ended_at IS NOT NULL AS run_has_ended,
    CASE WHEN size <= a.most_bytes THEN state.continuation END AS continuation,
    CASE WHEN size <= a.most_bytes THEN ARRAY(
        SELECT steps FROM ripresa.steps
        WHERE run_id = r.id AND last_position BETWEEN a.position AND page.last_position
        ORDER BY last_position) END AS packed_steps,
    page.has_more
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        run_id uuid, organisation_id bigint, position integer, count integer, most_bytes integer
    )) WITH ORDINALITY a,
    LATERAL (SELECT * FROM ripresa.runs WHERE id = a.run_id LIMIT 1) r,
    LATERAL (SELECT coalesce(
        (SELECT continuation FROM ripresa.waits WHERE run_id = r.id), r.continuation) OFFSET 0
    ) state(continuation),
    LATERAL (
        SELECT max(last_position) FILTER (WHERE before < %(bytes)s) AS last_position,
            coalesce(sum(bytes) FILTER (WHERE before < %(bytes)s), 0) AS bytes,
            coalesce(bool_or(before >= %(bytes)s), false) AS has_more
        FROM (
            SELECT last_position, length(steps) AS bytes,
                sum(length(steps)) OVER (ORDER BY last_position) - length(steps) AS before
            FROM ripresa.steps WHERE run_id = r.id AND last_position >= a.position
            ORDER BY last_position LIMIT a.count) s
    ) page,
    LATERAL (SELECT page.bytes + coalesce(length(state.continuation), 0)) measured(size)
WHERE r.organisation_id = a.organisation_id
