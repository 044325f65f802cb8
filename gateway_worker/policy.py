"""When a resume that broke is tried again.

Tenacity says how long and how often. It does none of the waiting or counting: the count lives in
the wait row, so it outlasts any worker.
"""

from datetime import timedelta

import tenacity


def retry_policy(base: timedelta) -> tenacity.Retrying:
    return tenacity.Retrying(
        wait=tenacity.wait_exponential(multiplier=base.total_seconds()),
        stop=tenacity.stop_after_attempt(5),
    )


def gaps(policy: tenacity.Retrying) -> list[timedelta]:
    """The pause after each failure but the last, after which the run is abandoned."""
    state = tenacity.RetryCallState(policy, fn=None, args=(), kwargs={})
    pauses = []
    while not policy.stop(state):
        pauses.append(timedelta(seconds=policy.wait(state)))
        state.prepare_for_next_attempt()
    return pauses
