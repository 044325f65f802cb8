"""Has Jinja parse an expression and, where it cannot, says what to write instead."""

import re
import unicodedata
from collections.abc import Collection

import jinja2
from jinja2 import nodes
from jinja2.lexer import TokenStream
from jinja2.parser import Parser

from engine_service.core.expressions.scope import invalid
from engine_service.core.faults import Fault, quote
from engine_service.core.paced import paced
from ripresa.text import clip, safe

STRING = r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?"""

# So many characters take about a millisecond.
_PARSED_AT_ONCE = 200
_JINJA = jinja2.Environment()
_STRING = re.compile(STRING, re.DOTALL)
_HYPHENATED = re.compile(r"\.([^\W\d]\w*+)((?:-\w++)++)(\.?)")
_NEVER_NUMBERS = {"now", "run", "steps", "vars"}
# What Jinja reads, but not as it was meant: a subtraction, and one text made of two.
_MISREADINGS = {
    r"(?<![\w.])[12][0-9]{3}-[01][0-9]-[0-3][0-9](?![0-9.])": "a date goes in quotes: '2030-01-31'",
    r"''\s*+''": (
        "two texts stand side by side; put a comma or `~` between them or, "
        "for an apostrophe, the whole in double quotes"
    ),
}
# What other languages write, most telling first. They are looked for outside quotes.
_HINTS = [
    (re.compile(pattern), hint)
    for pattern, hint in {
        r"[\u2018\u2019\u201c\u201d\u201e`]": "write text between straight quotes, ' or \"",
        r"\{\{|\$\{": "inside an expression a name needs no braces: write `'a' ~ input.b`",
        r"&&": "write `and` for `&&`",
        r"\|\|": "write `or` for `||`",
        r"[=!]==": "write `==` or `!=`, which never convert",
        r"<>": "write `!=` for `<>`",
        r"=>|->|\blambda\b|\bfor\b": "to go through a list, write `list | each(it.name)`",
        r"=<": "write `<=` for `=<`",
        r"!(?!=)": "write `not` for `!`",
        r"\?\?": "write `a | default(b)` for `a ?? b`",
        r"\?\.": "write `.` for `?.`: a path through what is missing is missing",
        r"\?": "write `a if test else b` for `test ? a : b`",
        r"\$": "a name has no `$`: write `input.name`",
        r"\b(?:AND|OR|NOT|IN|IS)\b": "write `and`, `or`, `not`, `in` and `is` in lower case",
        r"\bcontains\b": "write `part in whole`",
        r"\[\*?\]": "for a key of every item, write `list | each(it.name)`",
        r"-$": "a template has no whitespace control, and a minus sign needs a number after it",
        r"\^": "write `**` for a power",
        r"(?<![=!<>])=(?!=)": "write `==` to compare",
        r"(?<![\w.])\.[0-9]": "write a zero before the point, as in `0.5`",
        r"(?<![\w.])[0-9]++(?:ms|[smhdw])\b": "a duration goes in quotes: `now | shift('2d')`",
        **_MISREADINGS,
    }.items()
]
_KEYWORD_ARGUMENT = re.compile(r"(?<=[(,])\s*+\w++\s*+=(?!=)")


def parse(source: str, names: Collection[str]) -> nodes.Expr:
    try:
        parser = Parser(_JINJA, source, state="variable")
        if len(source) > _PARSED_AT_ONCE:
            parser.stream = TokenStream(paced(parser.stream), None, None)
        tree = parser.parse_expression()
        if not parser.stream.eos:
            parser.fail(f"unexpected {parser.stream.current.value!r}")
    except (jinja2.TemplateSyntaxError, SyntaxError, ValueError) as error:
        cause = str(error).partition("\n")[0]  # Jinja adds the number of the line.
        raise unreadable(source, _hint(source, names) or safe(clip(cause, 200))) from None
    return tree


def unreadable(source: str, cause: str) -> Fault:
    return invalid(f"cannot read {quote(source)}: {cause}")


def misreadings(source: str) -> list[str]:
    code = _without_strings(source)
    return [advice for pattern, advice in _MISREADINGS.items() if re.search(pattern, code)]


def hyphenated_key(source: str, names: Collection[str]) -> str | None:
    """What to write for `a.b-c`, unless it can be the subtraction that it is read as."""
    for found in _HYPHENATED.finditer(_without_strings(source)):
        words = found[2].split("-")[1:]
        if found[3] and words[-1] in names:
            words.pop()
        may_be_numbers = {*names} - _NEVER_NUMBERS
        if any(not word.isdecimal() and word not in may_be_numbers for word in words):
            key = clip(found[1] + found[2])
            return f"`.{key}` is read as a subtraction; write `['{key}']`"
    return None


def _hint(source: str, names: Collection[str]) -> str | None:
    if not source:
        return "it is empty"
    code = _KEYWORD_ARGUMENT.sub("", _without_strings(source))
    for pattern, hint in _HINTS:
        if pattern.search(code):
            return hint
    for character in code:
        if not character.isascii() and not character.isalnum():
            name = unicodedata.name(character, "a control character").lower()
            return f"it holds U+{ord(character):04X} ({name}); take it out, or type it again"
    if "'" in code.replace("''", ""):
        return "a quote is never closed"
    return hyphenated_key(source, names)


def _without_strings(source: str) -> str:
    """Each text in quotes becomes `''`, or `'` if it is never closed."""

    def blank(found: re.Match[str]) -> str:
        return "''" if len(found[0]) > 1 and found[0][0] == found[0][-1] else "'"

    return _STRING.sub(blank, source)
