-- Takes the rows that are due, and moves them one claim length on so that no worker takes them
-- again meanwhile. If nothing comes of the pick, they simply fall due again.
WITH RECURSIVE organisations (id) AS (
    -- Only for a fair pick: each organisation that has a row, found by skipping through the index.
    SELECT min(organisation_id) FROM ripresa.waits WHERE %(share)s > 0
    UNION ALL
    SELECT (SELECT min(organisation_id) FROM ripresa.waits WHERE organisation_id > id)
    FROM organisations WHERE id IS NOT NULL
), due AS (
    SELECT * FROM (
        SELECT run_id, state FROM ripresa.waits
        WHERE %(share)s = 0 AND wake_at <= now()
            AND (state = 'waiting' OR now() < %(may_void_until)s::timestamptz)
        ORDER BY wake_at LIMIT %(room)s FOR UPDATE SKIP LOCKED) oldest
    UNION ALL
    SELECT * FROM (
        SELECT run_id, state FROM organisations o, LATERAL (
            SELECT run_id, state FROM ripresa.waits
            WHERE organisation_id = o.id AND wake_at <= now() AND state = 'waiting'
            ORDER BY wake_at LIMIT %(share)s FOR UPDATE SKIP LOCKED) w
        WHERE %(share)s > 0 ORDER BY random() LIMIT %(room)s) shared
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
        -- No further than the next poll: a claim length on lie the dead entries of every recent run.
        (SELECT min(wake_at) FROM ripresa.waits WHERE wake_at > now() AND wake_at < now() + %(poll)s)),
    -- Unless it voids a claim, a pick that is lost in a crash costs nothing. It need not await the disk.
    CASE WHEN 'claimed' <> ALL (SELECT state FROM due) THEN set_config('synchronous_commit', 'off', true) END
