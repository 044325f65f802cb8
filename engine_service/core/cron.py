"""Reads the text of a schedule, as the many dialects of cron write it, into what cronsim takes."""

import re

from cronsim import CronSimError
from cronsim.cronsim import FIELD_NAMES, Field, SpecItem

from engine_service.core.faults import quote
from engine_service.core.pacing import pace

_NICKNAMES = {
    "@HOURLY": "0 * * * *",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@WEEKLY": "0 0 * * SUN",
    "@MONTHLY": "0 0 1 * *",
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
}
# By field: how many values it has before it starts again, and what it then starts.
_CYCLES = ((60, "minute"), (60, "hour"), (24, "day"), (31, "month"), (12, "year"), (7, "week"))
_RANGE = re.compile(r"(\w{1,3})-(\w{1,3})(?:/([1-9][0-9]{0,5}))?")
_STEP = re.compile(r"/([0-9]{1,20})$")


class Cron:
    """Raises `CronSimError`, which says what is wrong."""

    def __init__(self, text: str) -> None:
        # Steps that never take a second stride, and steps that leave one gap shorter than the rest.
        self.overlong_steps: dict[Field, str] = {}
        self.uneven_steps: dict[Field, str] = {}
        fields = [self._read(*pair) for pair in zip(Field, _six_fields(text), strict=True)]
        self.fields = " ".join(fields)
        self.is_hourly = len(Field.HOUR.parse(fields[Field.HOUR])) == 24

    def _read(self, field: Field, text: str) -> str:
        """Keeps only the terms that add a value, so a tick costs little however long the text."""
        kept, values = [], set[SpecItem]()
        for written in text.split(","):
            pace()
            term = "*" if written == "?" and field in (Field.DAY, Field.DOW) else written
            try:
                term = _unwrapped(field, term)
                more = field.parse(term)
            except (CronSimError, ValueError, RecursionError):
                name = FIELD_NAMES[field]
                raise CronSimError(f"{quote(written)} is not a valid {name}") from None
            if not more <= values:
                kept.append(term)
                values |= more
            self._check_step(field, written, is_alone=written == text)
        return ",".join(kept)

    def _check_step(self, field: Field, term: str, *, is_alone: bool) -> None:
        if not (found := _STEP.search(term)):
            return
        step, (cycle, whole) = int(found[1]), _CYCLES[field]
        rule = f"{quote(term)} does not keep a gap of {step}: a step starts again with each {whole}"
        if step > cycle:
            self.overlong_steps[field] = f"{rule}, so this fires once in each"
        elif is_alone and field <= Field.HOUR and term.startswith("*") and cycle % step:
            self.uneven_steps[field] = f"{rule}, so the last gap in each is {cycle % step}"


def _six_fields(text: str) -> list[str]:
    text = text.strip().upper()
    if text.startswith("@") and text not in _NICKNAMES:
        raise CronSimError("the names are " + ", ".join(_NICKNAMES).lower())
    fields = _NICKNAMES.get(text, text).split(maxsplit=6)
    if len(fields) == 5:
        return ["0", *fields]
    if len(fields) != 6 or "?" in (fields[Field.HOUR], fields[Field.MONTH]):
        raise CronSimError(
            "write minute, hour, day, month and weekday, with seconds first if need be, and no year"
        )
    # Quartz and Spring both write this, and mean different days by it.
    if fields[Field.DAY] == "?" and re.search(r"(^|[,-])[0-9]", fields[Field.DOW]):
        raise CronSimError("name the weekday, as in MON: in this form 1 can be Sunday or Monday")
    return fields


def _unwrapped(field: Field, term: str) -> str:
    """A range that runs past its field's end, such as `SAT-SUN` or `22-6`, as a list."""
    if not (found := _RANGE.fullmatch(term)):
        return term
    first, last = field.int(found[1]), field.int(found[2])
    if first <= last:
        return term
    cycle, least = _CYCLES[field][0], int(field in (Field.DAY, Field.MONTH))
    values = range(first, last + cycle + 1, int(found[3] or 1))
    return ",".join(str((value - least) % cycle + least) for value in values)
