"""One time zone on every page: the browser's, or UTC where no script runs.

Times are written in UTC, and the page's script rewrites them. It also puts the browser's zone in
the field `zone` of each form that takes a date.
"""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from google.protobuf.timestamp_pb2 import Timestamp
from markupsafe import Markup

# The last day that can be picked ends later than this, and west of UTC so do its last hours.
LAST_TIME = datetime.max.replace(tzinfo=UTC)
_AS_THE_ENGINE_WRITES = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)")


def as_element(time: datetime | Timestamp | None) -> Markup:
    if isinstance(time, Timestamp):
        time = time.ToDatetime(UTC) if time.seconds else None
    if time is None:
        return Markup()
    # It holds nothing that needs escaping.
    exact = time.isoformat(timespec="seconds")
    return Markup(f'<time datetime="{exact}">{exact[:10]} {exact[11:16]} UTC</time>')


def with_elements(sentence: str) -> Markup:
    """For a sentence of the engine's own. Users' text must stay as they wrote it."""
    return Markup().join(
        as_element(datetime.fromisoformat(part)) if number % 2 else part
        for number, part in enumerate(_AS_THE_ENGINE_WRITES.split(sentence))
    )


def read_time(typed: str, fields: Mapping[str, str]) -> datetime:
    """A date, or a date and a time, in the zone of the form that these fields came from."""
    time = datetime.fromisoformat(typed)
    try:
        zone = ZoneInfo(fields["zone"]) if fields.get("zone") else UTC
    except (LookupError, OSError):
        raise ValueError("there is no such time zone") from None
    return time.replace(tzinfo=time.tzinfo or zone)


def end_of_day(typed: str, fields: Mapping[str, str]) -> datetime:
    """When the day that `read_time` reads is over."""
    start = read_time(typed, fields)
    return LAST_TIME if start.date() == LAST_TIME.date() else start + timedelta(days=1)
