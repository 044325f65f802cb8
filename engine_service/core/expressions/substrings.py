"""Looking for one text in another, in time that is linear in both."""

from engine_service.core.pacing import pace

# Within 2,000 characters of a text's end, CPython tries each position in turn, however long the
# part is: over a second for 2 MiB. No value holds a lone surrogate, so here every try ends at once.
_PADDING = "\ud800" * 2_001
_LONG_PART = 1_000
_PIECES_AT_ONCE = 32_768


def has(text: str, part: str) -> bool:
    return part in _padded(text, part)


def count(text: str, part: str) -> int:
    return _padded(text, part).count(part)


def replace(text: str, old: str, new: str, most: int) -> str:
    return _padded(text, old).replace(old, new, most).removesuffix(_PADDING)


def split(text: str, separator: str | None) -> list[str]:
    pieces = _padded(text, separator or "").split(separator, _PIECES_AT_ONCE)
    done = 0
    while len(pieces) - done > _PIECES_AT_ONCE:
        pace()
        rest, done = pieces.pop(), len(pieces)
        pieces += rest.split(separator, _PIECES_AT_ONCE)
    if pieces:
        pieces[-1] = pieces[-1].removesuffix(_PADDING)
    return pieces


def _padded(text: str, part: str) -> str:
    return text + _PADDING if _LONG_PART < len(part) <= len(text) else text
