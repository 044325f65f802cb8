-- Counts a broken resume, and makes the run wait out the gap that follows this attempt. The last
-- attempt has no gap: the run is due at once, and the next pick has it abandoned. A row whose epoch
-- has changed is in other hands by now, and is left alone.
UPDATE ripresa.waits SET
    state = 'waiting',
    epoch = nextval('ripresa.epochs'),
    attempts = attempts + 1,
    last_error = %(error)s,
    wake_at = now() + coalesce((%(gaps)s::interval[])[attempts + 1], '0')
WHERE run_id = %(run_id)s AND epoch = %(epoch)s
