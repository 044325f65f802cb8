"""The rules of the `waits` table that both services act on."""

# A run is abandoned once this many attempts in a row to resume it have broken.
MOST_ATTEMPTS = 5

# Engines NOTIFY on this channel when a row may be due before the workers' next poll.
DUE_CHANNEL = "ripresa_due"

# Why a resume broke, if it did for want of a key. That costs the run no attempt.
NO_KEY_FOR_RUN = "no key in RIPRESA_SECRET_KEYS can decrypt the run's state"
