-- Counts a failure, unless the row has moved on. After the last it is due at once, to be abandoned.
UPDATE ripresa.waits SET
    state = 'waiting',
    epoch = nextval('ripresa.epochs'),
    attempts = attempts + 1,
    last_error = %(error)s,
    wake_at = now() + coalesce((%(gaps)s::interval[])[attempts + 1], '0')
WHERE run_id = %(run_id)s AND epoch = %(epoch)s
