"""What an HTTP reply's status and `Retry-After` mean, in a run and in a flow's tests alike."""

import email.utils
import re
from datetime import UTC, datetime, timedelta

from engine_service.core import limits
from engine_service.core.times import ZERO

_SECONDS = re.compile(r"[0-9]+(?:\.[0-9]*)?")


def is_success(status: int) -> bool:
    """A 304 is the answer that a conditional request hopes for."""
    return 200 <= status < 300 or status == 304


def retry_after(header: str, now: datetime) -> timedelta:
    """Zero for a header that is empty or cannot be read."""
    if _SECONDS.fullmatch(header):
        # Anything past the longest wait ends the retries, however far past it is.
        return timedelta(seconds=min(float(header), 2 * limits.WAIT.total_seconds()))
    try:
        time = email.utils.parsedate_to_datetime(header)
        # The asctime form names no zone, and is in GMT like the others.
        return max(time.replace(tzinfo=time.tzinfo or UTC) - now, ZERO)
    except (ValueError, OverflowError):
        return ZERO
