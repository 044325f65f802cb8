"""A number as a person types it, with a comma or a point, as JSON.

People keep their own habits whatever the page's language, so a number with one possible reading is
read that way on any page. Only the likes of `1.250` have two, a thousandfold apart.
"""

import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation

from babel import Locale, UnknownLocaleError
from babel.numbers import get_decimal_symbol

_NUMBER = re.compile(
    r"""(?P<sign>[-+]?)
    (?P<whole> [0-9]* | [1-9][0-9]{0,2} (?P<group>[., ']) [0-9]{3} (?: (?P=group) [0-9]{3} )* )
    (?: (?P<mark>[.,]) (?P<fraction>[0-9]*) )?
    (?P<exponent>[eE][-+]?[0-9]{1,3})?""",
    re.VERBOSE,
)
_TWO_READINGS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
# What spreadsheets and phones write for a minus, a space and an apostrophe.
_PLAIN = str.maketrans("\u2212\u00a0\u202f\u2009\u2019", "-   '")


class Unreadable(Exception):
    """Explained by the sentence of this key in the catalogue's `form` table."""

    def __init__(self, key: str = "bad_value", **values: str) -> None:
        self.key, self.values = key, values


def decimal_mark(language: str, accept_language: str) -> str | None:
    """`None` if the page and the browser disagree, as Spanish and Mexican Spanish do."""
    mark = get_decimal_symbol(language)
    return mark if browsers_decimal_mark(accept_language) in (mark, None) else None


def browsers_decimal_mark(accept_language: str) -> str | None:
    if tag := re.match(r" *([A-Za-z]{2,3}(-[A-Za-z0-9]{2,4}){0,2})\b", accept_language):
        with suppress(ValueError, UnknownLocaleError):
            return get_decimal_symbol(Locale.parse(tag[1], sep="-"))
    return None


def read_number(typed: str, mark: str | None) -> str:
    """`mark` is the decimal mark that the reader is sure to use, if there is one."""
    text = typed.translate(_PLAIN).strip()
    found = _NUMBER.fullmatch(text)
    if not (found and (found["whole"] or found["fraction"])):
        raise Unreadable
    if found["group"] and found["group"] == found["mark"]:
        raise Unreadable
    if _TWO_READINGS.fullmatch(text) and found["mark"] != mark:
        fraction = text.removesuffix("0") if text.endswith("0") else text + "0"
        whole = text.replace(found["mark"], "")
        raise Unreadable("ambiguous_number", typed=text, whole=whole, fraction=fraction)

    digits = re.sub("[^0-9]", "", found["whole"])
    number = Decimal(f"{found['sign']}0{digits}.{found['fraction'] or ''}{found['exponent'] or ''}")
    # A run keeps an integer whole, and any other number as a float.
    if number == (integer := number.to_integral_value()):
        return f"{integer:f}"
    return repr(exact_float(str(number)))


def write_number(number: float, language: str) -> str:
    """In a way that has only one reading."""
    text = repr(number).removesuffix(".0").replace(".", get_decimal_symbol(language))
    return text + "0" if _TWO_READINGS.fullmatch(text) else text


def exact_float(text: str) -> float:
    with suppress(InvalidOperation):
        if Decimal(repr(float(text))) == Decimal(text):
            return float(text)
    raise Unreadable("long_number")
