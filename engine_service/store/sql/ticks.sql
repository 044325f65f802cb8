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
