-- name: versions
SELECT a.ordinality, f.oldest, f.newest
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (organisation_id bigint, name text)) WITH ORDINALITY a,
    LATERAL (SELECT * FROM ripresa.flows
        WHERE (organisation_id, name) = (a.organisation_id, a.name) LIMIT 1) f

-- name: read
SELECT a.ordinality, length(graph) AS size, v.name, v.version, saved_by, saved_via, saved_at,
    CASE WHEN length(graph) <= a.most_bytes THEN graph END AS graph
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        organisation_id bigint, name text, version integer, most_bytes integer
    )) WITH ORDINALITY a,
    LATERAL (SELECT * FROM ripresa.flow_versions
        WHERE (organisation_id, name, version) = (a.organisation_id, a.name, a.version) LIMIT 1) v

-- name: lock
-- Locks the flow's row, creating it if need be. Saving, deleting and firing a schedule all take
-- this lock, before they lock any wait row.
INSERT INTO ripresa.flows (organisation_id, name) VALUES (%(organisation_id)s, %(name)s)
ON CONFLICT (organisation_id, name) DO UPDATE SET name = excluded.name
RETURNING @flow_row

-- name: rows
SELECT @flow_row FROM ripresa.flows WHERE organisation_id = %(organisation_id)s AND name = ANY (%(names)s)

-- name: flow_row
organisation_id, name, oldest, newest, event, schedule, tick, next_run_id::text, last_run_id::text,
paused_by, concurrency

-- name: update
UPDATE ripresa.flows SET oldest = %(oldest)s, newest = %(newest)s, event = %(event)s,
    schedule = %(schedule)s, tick = %(tick)s, next_run_id = %(next_run_id)s,
    last_run_id = %(last_run_id)s, paused_by = %(paused_by)s, concurrency = %(concurrency)s
WHERE (organisation_id, name) = (%(organisation_id)s, %(name)s)

-- name: add_version
INSERT INTO ripresa.flow_versions (organisation_id, name, version, graph, calls, saved_by, saved_via)
VALUES (%(organisation_id)s, %(name)s, %(version)s, %(graph)s, %(calls)s, %(saved_by)s, %(saved_via)s)

-- name: list
SELECT v.name, v.version, v.saved_by, v.saved_via, v.saved_at
FROM ripresa.flows f, @newest v
WHERE f.organisation_id = %(organisation_id)s AND f.name > %(after)s AND f.newest >= f.oldest
ORDER BY f.name LIMIT %(count)s

-- name: activity
-- Each count reads one stretch of an index, and stops at `most`.
SELECT f.name,
    (SELECT count(*) FROM (
        SELECT FROM ripresa.runs
        WHERE organisation_id = %(organisation_id)s AND flow = f.name AND outcome = 'unfinished'
            AND id IS DISTINCT FROM f.next_run_id
        ORDER BY id DESC LIMIT %(most)s) some_runs) AS unfinished,
    (SELECT count(*) FROM (
        SELECT FROM ripresa.places
        WHERE organisation_id = %(organisation_id)s AND flow = f.name AND state = 'waiting'
        ORDER BY stage, key LIMIT %(most)s) some_places) AS queued,
    (SELECT count(*) FROM (SELECT @lately_failed LIMIT %(most)s) some_runs) AS failed,
    newest.id::text AS failed_run_id, newest.ended_at AS failed_at
FROM ripresa.flows f LEFT JOIN LATERAL (SELECT id, ended_at @lately_failed LIMIT 1) newest ON true
WHERE f.organisation_id = %(organisation_id)s AND f.name = ANY (%(names)s)

-- name: lately_failed
FROM ripresa.runs
WHERE organisation_id = %(organisation_id)s AND flow = f.name AND outcome = 'failed' AND id >= %(first_id)s
ORDER BY id DESC

-- name: list_versions
SELECT name, version, saved_by, saved_via, saved_at FROM ripresa.flow_versions
WHERE (organisation_id, name) = (%(organisation_id)s, %(name)s)
    AND version >= %(oldest)s AND version < %(before)s
ORDER BY version DESC LIMIT %(count)s

-- name: newest_calls
SELECT f.name, 0 AS version, v.calls FROM ripresa.flows f, @newest v
WHERE f.organisation_id = %(organisation_id)s AND f.newest >= f.oldest

-- name: pinned_calls
SELECT a.name, a.version, v.calls
FROM jsonb_to_recordset(%(rows)s) AS a(name text, version integer), LATERAL (
    SELECT calls FROM ripresa.flow_versions
    WHERE (organisation_id, name, version) = (%(organisation_id)s, a.name, a.version)
        AND version >= (
            SELECT oldest FROM ripresa.flows WHERE (organisation_id, name) = (%(organisation_id)s, a.name))
    LIMIT 1) v

-- name: newest
LATERAL (SELECT * FROM ripresa.flow_versions
    WHERE (organisation_id, name, version) = (f.organisation_id, f.name, f.newest) LIMIT 1)
