"""Text for people, the same in the engine, the command line and the console."""

import difflib
import json
import re
from collections.abc import Collection
from datetime import timedelta
from functools import lru_cache

LANGUAGES = ("en", "it", "pt", "de", "fr", "es", "nl", "pl", "sv")

# Control characters, and those that reorder the text around them.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def clip(text: str, length: int = 80) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def quote(text: str) -> str:
    """A user's text inside a message: short, and with nothing that a terminal would obey."""
    return f"`{repr(clip(text))[1:-1]}`"


def did_you_mean(word: str, names: Collection[str]) -> str:
    closest = difflib.get_close_matches(clip(word), names, n=1)
    return f"; did you mean `{closest[0]}`?" if closest else ""


def safe(text: str) -> str:
    """With everything escaped that a terminal would obey, or that XML cannot hold."""
    return _UNSAFE.sub(lambda found: json.dumps(found[0])[1:-1].replace("\x7f", r"\u007f"), text)


def write_duration(length: timedelta) -> str:
    if length < timedelta():
        return "-" + write_duration(-length)
    minutes, seconds = divmod(length.seconds, 60)
    counts = (length.days, *divmod(minutes, 60), round(seconds + length.microseconds / 1e6, 3))
    parts = (f"{count:.12g}{unit}" for count, unit in zip(counts, "dhms", strict=True) if count)
    return "".join(parts) or "0s"


@lru_cache(maxsize=256)
def choose_language(accept_language: str) -> str:
    """The best of ours for a header such as `pt-BR, de;q=0.8`."""
    best, best_weight = "en", 0.0
    for choice in accept_language.lower().replace(" ", "").split(","):
        tag, _, weight_text = choice.partition(";q=")
        language = tag.replace("*", "en").replace("_", "-").partition("-")[0]
        try:
            weight = float(weight_text or 1)
        except ValueError:
            continue
        if language in LANGUAGES and weight > best_weight:
            best, best_weight = language, weight
    return best
