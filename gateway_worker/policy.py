"""When a resume that broke is tried again."""

from datetime import timedelta

import tenacity

from service_common.waits import MOST_ATTEMPTS


def retry_policy(base: timedelta) -> tenacity.Retrying:
    """Only describes the retries. They are counted in the wait row, which outlasts any worker."""
    return tenacity.Retrying(
        wait=tenacity.wait_exponential(multiplier=base.total_seconds()),
        stop=tenacity.stop_after_attempt(MOST_ATTEMPTS),
    )


def gaps(policy: tenacity.Retrying) -> list[timedelta]:
    """The pause after each failure but the last, after which the run is abandoned."""
    state = tenacity.RetryCallState(policy, fn=None, args=(), kwargs={})
    pauses = []
    while not policy.stop(state):
        pauses.append(timedelta(seconds=policy.wait(state)))
        state.prepare_for_next_attempt()
    return pauses
