-- name: record
-- A tick that was skipped can be given a run later. One that has had a run keeps it.
INSERT INTO ripresa.ticks (organisation_id, flow, tick, run_id, skipped_for, backfilled_by)
SELECT %(organisation_id)s, %(flow)s, time, run_id, skipped_for, backfilled_by
FROM jsonb_to_recordset(%(rows)s) AS (time timestamptz, run_id uuid, skipped_for uuid, backfilled_by text)
ON CONFLICT (organisation_id, flow, tick) DO UPDATE
SET run_id = excluded.run_id, skipped_for = excluded.skipped_for, backfilled_by = excluded.backfilled_by
WHERE ticks.run_id IS NULL

-- name: without_run
-- Two kinds of run have no row in `ticks`: the one that is just falling due, and those that an
-- earlier release started. They are found by their ids, which begin with their start time.
SELECT a.time
FROM jsonb_to_recordset(%(rows)s) AS a(time timestamptz, first_id uuid, past_id uuid)
WHERE (SELECT run_id FROM ripresa.ticks
        WHERE (organisation_id, flow, tick) = (%(organisation_id)s, %(flow)s, a.time)) IS NULL
    AND (SELECT true FROM ripresa.runs
        WHERE (organisation_id, flow) = (%(organisation_id)s, %(flow)s)
            AND outcome IN ('unfinished', 'succeeded', 'failed', 'cancelled')
            AND id >= a.first_id AND id < a.past_id AND started_at = a.time
            AND version > 0 AND input = '{}' AND callers = '{}'
            -- Else it was cancelled before its time.
            AND coalesce(ended_at >= started_at, true)
        LIMIT 1) IS NULL
ORDER BY a.time

-- name: list
SELECT tick AS time, run_id::text, skipped_for::text, backfilled_by FROM ripresa.ticks
WHERE (organisation_id, flow) = (%(organisation_id)s, %(flow)s)
    AND tick < coalesce(%(before)s::timestamptz, 'infinity')
ORDER BY tick DESC LIMIT %(count)s

-- name: forget
-- Removes old ticks whose runs are gone, and notes their span, in which a backfill could no longer
-- tell which ticks have had a run.
WITH old AS MATERIALIZED (
    SELECT f.organisation_id, f.name, t.tick FROM ripresa.flows f, LATERAL (
        SELECT tick FROM ripresa.ticks
        WHERE (organisation_id, flow) = (f.organisation_id, f.name) AND tick < %(cutoff)s
            AND (SELECT true FROM ripresa.runs WHERE id = run_id) IS NULL
        ORDER BY tick LIMIT %(count)s) t
    LIMIT %(count)s FOR NO KEY UPDATE OF f SKIP LOCKED
), gone AS (
    DELETE FROM ripresa.ticks t USING old
    WHERE (t.organisation_id, t.flow, t.tick) = (old.organisation_id, old.name, old.tick)
)
UPDATE ripresa.flows f SET forgotten_ticks = range_merge(forgotten_ticks, span)
FROM (SELECT organisation_id, name, tstzrange(min(tick), max(tick), '[]') AS span FROM old GROUP BY 1, 2) o
WHERE (f.organisation_id, f.name) = (o.organisation_id, o.name)
RETURNING true

-- name: forgotten
SELECT lower(forgotten_ticks) AS first, upper(forgotten_ticks) AS last FROM ripresa.flows
WHERE (organisation_id, name) = (%(organisation_id)s, %(flow)s)
    AND forgotten_ticks && tstzrange(%(first)s, %(last)s, '[]')
