-- Takes up to `room` rows that are due, and moves them one claim length on so that no worker takes
-- them again meanwhile. If no engine claims them in that time, they simply come due again.
--
--   organisations  for a fair pick: every organisation that has a row
--   due            locks the oldest rows or, in a fair pick, up to `share` of each organisation's
--   picked         moves them on, and voids the claims that have lapsed
--
-- It returns one row: the time, the runs to hand to an engine, and when the next row is due.
WITH RECURSIVE organisations (id) AS (
    -- Steps through the index from one organisation to the next. DISTINCT would read every row.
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
        -- A run that crashes its engine costs every other run on that engine an attempt too. So
        -- from the second lapse on, each run waits a random part of its gap, and they come apart.
        wake_at = now() + CASE WHEN state = 'claimed' AND attempts + 1 BETWEEN 2 AND %(retries)s
            THEN random() * (%(gaps)s::interval[])[attempts + 1] ELSE %(claim)s END
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM due))
    RETURNING run_id, epoch, attempts, wake_at
)
SELECT now(),
    -- Leaves out the runs that were just given a random wait.
    (SELECT coalesce(json_agg(json_build_array(run_id, epoch, attempts)), '[]') FROM picked
        WHERE wake_at = now() + %(claim)s),
    least((SELECT min(wake_at) FROM picked),
        -- Looks no further than the next poll. Every recent claim has left a dead index entry one
        -- claim length ahead, and a search without this bound would wade through them all.
        (SELECT min(wake_at) FROM ripresa.waits WHERE wake_at > now() AND wake_at < now() + %(poll)s)),
    -- If a crash loses this pick, its rows are still due. So it waits for the disk only when it has
    -- voided a claim.
    CASE WHEN 'claimed' <> ALL (SELECT state FROM due) THEN set_config('synchronous_commit', 'off', true) END
