-- name: read
SELECT a.ordinality, size, @origin,
    r.outcome, r.ended_at, CASE WHEN fits THEN r.output END AS output, r.reason,
    CASE WHEN fits THEN r.message END AS message, @wait_row, w.all_waits,
    -- Two plain arrays, as psycopg sets up a costly loader for any statement that has a record.
    CASE WHEN fits AND a.with_continuation THEN ARRAY(
        SELECT number FROM ripresa.parts WHERE run_id = r.id ORDER BY number, index) END AS part_numbers,
    CASE WHEN fits AND a.with_continuation THEN ARRAY(
        SELECT data FROM ripresa.parts WHERE run_id = r.id ORDER BY number, index) END AS part_data,
    CASE WHEN fits AND a.with_input THEN r.input END AS input,
    CASE WHEN fits AND a.with_continuation THEN coalesce(w.continuation, r.continuation) END AS continuation,
    CASE WHEN fits AND a.with_input THEN r.graph END AS graph
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        run_id uuid, organisation_id bigint, with_input boolean, with_continuation boolean,
        most_bytes integer
    )) WITH ORDINALITY a
    CROSS JOIN LATERAL (SELECT * FROM ripresa.runs WHERE id = a.run_id LIMIT 1) r
    LEFT JOIN LATERAL (SELECT * FROM ripresa.waits WHERE run_id = a.run_id LIMIT 1) w ON true,
    LATERAL (SELECT coalesce(length(r.output), length(r.message), 0)
        + a.with_input::integer * (length(r.input) + coalesce(length(r.graph), 0))
        + CASE WHEN a.with_continuation
            THEN coalesce(length(w.continuation), length(r.continuation), 0) + coalesce(@parts_size, 0)
            ELSE 0 END OFFSET 0
    ) measured(size),
    LATERAL (SELECT size <= a.most_bytes) judged(fits)
WHERE r.organisation_id = coalesce(a.organisation_id, r.organisation_id)

-- name: list
-- Planned for its values, so that the filters not given fold away. Each outcome is read from an
-- index in order, and the pages are merged: no mix of filters has to sort all that it matches.
WITH RECURSIVE flows_with_keys (name) AS (
    -- The index of keys begins with the flow. This skips through it from one flow to the next.
    SELECT min(flow) FROM ripresa.runs WHERE organisation_id = %(organisation_id)s AND key IS NOT NULL
    UNION ALL
    SELECT (SELECT min(flow) FROM ripresa.runs
        WHERE organisation_id = %(organisation_id)s AND key IS NOT NULL AND flow > name)
    FROM flows_with_keys WHERE name IS NOT NULL
), matching AS NOT MATERIALIZED (
    SELECT id, outcome FROM ripresa.runs
    WHERE organisation_id = %(organisation_id)s AND id >= %(first_id)s AND id < %(past_id)s
        AND (%(flow)s IS NULL OR flow = %(flow)s)
        AND (%(version)s IS NULL OR version = %(version)s)
        AND (%(key)s IS NULL OR (key = %(key)s AND flow = ANY (ARRAY(TABLE flows_with_keys))))
        AND (%(parent_run_id)s IS NULL OR parent_run_id = %(parent_run_id)s)
        AND (%(labels)s IS NULL OR (labels <> '{}' AND labels @> %(labels)s))
), page AS (
    SELECT m.id FROM unnest(%(outcomes)s::text[]) o, LATERAL (
        SELECT id FROM matching WHERE outcome = o ORDER BY id DESC LIMIT %(count)s) m
    UNION ALL (
        SELECT id FROM matching JOIN ripresa.waits w ON w.run_id = id
        WHERE %(by_wait)s AND outcome = 'unfinished'
            AND (%(parked)s IS NULL OR w.parked = %(parked)s)
            AND (NOT %(with_error)s OR w.last_error <> '')
            -- Says nothing new, as a claim is short, but lets the index on wake_at serve.
            AND (%(parked)s IS NOT FALSE OR w.wake_at < now() + '1 minute')
            AND ((%(overdue_by)s IS NULL AND %(min_attempts)s IS NULL)
                OR w.wake_at <= now() - %(overdue_by)s::interval OR w.attempts >= %(min_attempts)s)
        ORDER BY id DESC LIMIT %(count)s)
    ORDER BY id DESC LIMIT %(count)s
)
SELECT @origin, r.outcome, r.ended_at, r.reason, substr(r.message, 1, 1000) AS message, @wait_row,
    NULL AS output, NULL AS part_numbers, NULL AS input, NULL AS continuation, NULL AS graph,
    -- The runs that come after too many waits are left for the next page.
    CASE WHEN coalesce(sum(length(w.all_waits)) OVER earlier, 0) <= %(most_bytes)s
        THEN w.all_waits END AS all_waits,
    coalesce(sum(length(w.all_waits)) OVER earlier, 0) <= %(most_bytes)s AS is_whole
FROM page
    CROSS JOIN LATERAL (SELECT * FROM ripresa.runs WHERE id = page.id LIMIT 1) r
    LEFT JOIN LATERAL (SELECT * FROM ripresa.waits WHERE run_id = page.id LIMIT 1) w ON true
WINDOW earlier AS (ORDER BY page.id DESC ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW)
ORDER BY page.id DESC

-- name: by_request
SELECT a.ordinality, size, e.id::text, e.flow, e.version,
    CASE WHEN size <= a.most_bytes THEN e.graph END AS graph,
    CASE WHEN size <= a.most_bytes THEN e.input END AS input
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        organisation_id bigint, request_id text, most_bytes integer
    )) WITH ORDINALITY a,
    LATERAL (
        SELECT id, flow, coalesce(first_version, version) AS version, graph, input FROM ripresa.runs
        WHERE (organisation_id, request_id) = (a.organisation_id, a.request_id)
        UNION ALL
        SELECT r.id, r.flow, NULL, r.graph, j.input
        FROM ripresa.joined_requests j,
            LATERAL (SELECT * FROM ripresa.runs WHERE id = j.run_id LIMIT 1) r
        WHERE (j.organisation_id, j.request_id) = (a.organisation_id, a.request_id)
        LIMIT 1) e,
    LATERAL (SELECT length(e.input) + coalesce(length(e.graph), 0)) measured(size)

-- name: join_request
INSERT INTO ripresa.joined_requests (organisation_id, request_id, run_id, input)
VALUES (%(organisation_id)s, %(request_id)s, %(run_id)s, %(input)s) ON CONFLICT DO NOTHING

-- name: by_key
-- An unfinished run has no ended_at, and so comes first.
SELECT a.ordinality, r.id::text, r.ended_at IS NULL AS is_unfinished
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        organisation_id bigint, flow text, key text
    )) WITH ORDINALITY a,
    LATERAL (SELECT id, ended_at FROM ripresa.runs
        WHERE (organisation_id, flow, key) = (a.organisation_id, a.flow, a.key)
        ORDER BY ended_at DESC LIMIT 1) r

-- name: delete
WITH gone AS (
    DELETE FROM ripresa.runs
    WHERE id = ANY (%(run_ids)s::uuid[]) AND outcome <> 'unfinished'
        -- Retention, which gives a time, spares a run that owes undos.
        AND (%(ended_before)s::timestamptz IS NULL
            OR (ended_at < %(ended_before)s AND NOT (outcome = 'failed' AND undos_left > 0)))
    RETURNING id
), steps AS (
    DELETE FROM ripresa.steps WHERE run_id = ANY (ARRAY(SELECT id FROM gone))
), signals AS (
    DELETE FROM ripresa.signals WHERE run_id = ANY (ARRAY(SELECT id FROM gone))
), commands AS (
    DELETE FROM ripresa.commands WHERE run_id = ANY (ARRAY(SELECT id FROM gone))
), requests AS (
    DELETE FROM ripresa.joined_requests WHERE run_id = ANY (ARRAY(SELECT id FROM gone))
)
SELECT count(*) FROM gone

-- name: expired
-- Walks the primary key, which is in order of time, so no index on ended_at has to be kept up.
-- A run stays for as long as its parent may yet look for it, if only after a retry further up.
SELECT id::text, ended_at < %(cutoff)s AND NOT EXISTS (
    WITH RECURSIVE above AS (
        SELECT parent_run_id AS next_id, false AS may_go_on
        UNION ALL
        SELECT p.parent_run_id,
            coalesce(p.ended_at >= %(cutoff)s, true) OR (p.outcome = 'failed' AND p.undos_left > 0)
        FROM above JOIN ripresa.runs p ON p.id = next_id AND p.outcome <> 'succeeded')
    SELECT FROM above WHERE may_go_on) AS may_go
FROM ripresa.runs r WHERE id > %(after)s AND id < %(past_id)s ORDER BY r.id LIMIT %(count)s

-- name: children
SELECT array_agg(id::text ORDER BY id) FILTER (WHERE outcome = 'unfinished') AS unfinished,
    bool_or(undos_left > 0 AND outcome <> 'cancelled') AS has_undos
FROM ripresa.runs WHERE parent_run_id = %(run_id)s

-- name: unfinished_below
WITH RECURSIVE below (ordinality, id, outcome, depth) AS (
    SELECT ordinality, run_id, '' COLLATE "C", 0
    FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (run_id uuid)) WITH ORDINALITY
    UNION ALL
    SELECT ordinality, c.id, c.outcome, depth + 1
    FROM below, LATERAL (SELECT * FROM ripresa.runs WHERE parent_run_id = below.id OFFSET 0) c
)
SELECT ordinality, array_agg(id::text ORDER BY depth, id) AS ids
FROM below WHERE outcome = 'unfinished' GROUP BY ordinality

-- name: failed_below
WITH RECURSIVE below (id, ended_at) AS (
    SELECT %(run_id)s::uuid, NULL::timestamptz
    UNION ALL
    SELECT c.id, c.ended_at
    FROM below, LATERAL (SELECT * FROM ripresa.runs WHERE parent_run_id = below.id OFFSET 0) c
    WHERE c.outcome = 'failed'
)
SELECT id::text, ended_at FROM below WHERE ended_at IS NOT NULL

-- name: lock
-- A run that has ended has no wait row to lock. This keeps it from being reopened.
SELECT EXISTS (SELECT FROM ripresa.waits WHERE run_id = r.id AND state = 'claimed') AS is_claimed
FROM ripresa.runs r WHERE id = %(run_id)s FOR SHARE
