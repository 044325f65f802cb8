-- Takes the rows that are due, and moves them one claim length on so that no worker takes them
-- again meanwhile. If nothing comes of the pick, they simply fall due again.
WITH due AS (
    SELECT run_id FROM ripresa.waits
    WHERE wake_at <= now() AND (state = 'waiting' OR now() < %(may_void_until)s::timestamptz)
    ORDER BY wake_at LIMIT %(room)s FOR UPDATE SKIP LOCKED
), picked AS (
    -- A row that is due while claimed has lost its engine. That counts as a failure.
    UPDATE ripresa.waits SET
        state = 'waiting',
        epoch = CASE state WHEN 'claimed' THEN nextval('ripresa.epochs') ELSE epoch END,
        attempts = attempts + (state = 'claimed')::integer,
        last_error = CASE state WHEN 'claimed'
            THEN 'the claim lapsed: its engine stopped or lost the database' ELSE last_error END,
        -- From the second lapse on, scatter the rows over their gap. If one of them is what kills
        -- the engine, it will not take the others along again.
        wake_at = now() + CASE WHEN state = 'claimed' AND attempts + 1 BETWEEN 2 AND %(retries)s
            THEN random() * (%(gaps)s::interval[])[attempts + 1] ELSE %(claim)s END
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM due))
    RETURNING run_id, epoch, attempts, wake_at
)
SELECT now(),
    (SELECT coalesce(json_agg(json_build_array(run_id, epoch, attempts)), '[]') FROM picked
        WHERE wake_at = now() + %(claim)s),
    least((SELECT min(wake_at) FROM picked),
        (SELECT min(wake_at) FROM ripresa.waits WHERE wake_at > now()))
