-- Releases the claim of an engine that is too old to read the run, so that a newer engine can take
-- it after a pause. Unlike a back-off, this counts no failure. A row whose epoch has changed is in
-- other hands by now, and is left alone.
UPDATE ripresa.waits SET
    state = 'waiting',
    epoch = nextval('ripresa.epochs'),
    last_error = %(error)s,
    wake_at = now() + %(pause)s
WHERE run_id = %(run_id)s AND epoch = %(epoch)s
-- The other workers must learn when it is due, as they may reach a newer engine than we do.
RETURNING pg_notify(%(channel)s, '')
