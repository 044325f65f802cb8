"""What chats, word processors and habit put into YAML, and what to write instead.

Some of it stops YAML's parser, with a message about tokens. The rest is worse: it parses, and means
something else.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from ripresa.text import quote

LEADING_BANG = "YAML takes a leading `!` for a tag; write `not` in an expression, or use quotes"
QUOTE_THE_TEMPLATE = 'put a template in quotes: "{{ ... }}"'

# They look like a space or like nothing, and YAML takes them for letters.
_ODD = "[\u00a0\u2000-\u200b\u2060\u202f\u205f\u3000\ufeff]"
_ODD_SPACE = re.compile(f"^{_ODD}|{_ODD}$|(?:^-|:){_ODD}")
_CURLY = "\u2018\u2019\u201a\u201c\u201d\u201e"
_CURLY_QUOTED = re.compile(f"[{_CURLY}].*[{_CURLY}\"']", re.DOTALL)
_STRAIGHTEN = 'YAML does not take curly quotes for quotes; write straight ones: "..."'
# How much of a line is searched.
_SEEN = 300
_COMMENT = "remove this comment, or in YAML start it with `#`"
_FENCE = re.compile(r"```|~~~")

# Each pattern finds a cause in a line on which the parser stopped. The first that fits is given.
_CAUSES = [
    (re.compile(pattern), advice)
    for pattern, advice in (
        (r"^ *\t", "indent with spaces, not a tab"),
        (rf"(?:^ *-?|:){_ODD}", ""),
        (r"^(?:<{7}|={7}|>{7})", "this is left from a merge conflict; resolve it"),
        (r"(?:^|[,{\[] )\s*(?://|/\*)", _COMMENT),
        (r"^ *[\u2013\u2014\u2022*] ", "an item of a list starts with a plain hyphen: `- `"),
        (rf"""^[^"']*[:\[,-] *[{_CURLY}]""", _STRAIGHTEN),
        (r"""^(?:[^"']|"[^"]*")*?[:-] [^"']*\{\{""", QUOTE_THE_TEMPLATE),
        (r"""^[^"']*[:-] +[@`%*]""", "put text that starts with @, `, % or * in quotes"),
        (r"^ *(?:- )?\w+: +(?:[>|] *[^\s#\d+-]|[>|] +\d|- )", "put this text in quotes"),
        (r"^ *(?:- )?\w+:[^\s/]", "put a space after the colon"),
        (r"^ *-[a-z_]+:", "put a space after the hyphen"),
        (
            r"""^ *(?:- )?\w+: +[^\s"'{\[&][^#]*:(?: |$)""",
            "put text that holds `: ` in quotes, or start a new line for the next field",
        ),
    )
]
# By how the parser's own message starts, for when the line shows nothing.
_ADVICE = {
    "found unknown escape": "write a backslash in double quotes as `\\\\`, or use single quotes",
    "did not find expected hex": "write a backslash in double quotes as `\\\\`",
    "found unexpected end of stream": "this quote is not closed",
    "found undefined alias": "no anchor has this name; if it is text, put it in quotes",
    "did not find expected ','": (
        "close each bracket, and put text that holds a bracket, a comma, `?` or `: ` in quotes"
    ),
    "did not find expected key": "line up the indentation, and let quotes enclose the whole value",
    "did not find expected '-'": "line up the indentation with the items above",
    "mapping values are not allowed": "line up the indentation, and give each field a colon",
    "could not find expected ':'": "write a field as `name: value`",
}


def explain(error: Any, lines: Sequence[str]) -> tuple[int, int, str]:
    """For an error of the parser: the line, the column and the message of its likely cause."""
    if fences := [number for number, line in enumerate(lines) if _FENCE.match(line)]:
        return fences[0], 0, "remove the Markdown fences (```), and all that is outside them"
    mark, context = error.problem_mark, error.context_mark
    for number, line in enumerate(lines[: mark.line + 1]):
        if line.lstrip().startswith(("// ", "/* ")):
            return number, line.index("/"), _COMMENT
    advice = next((text for start, text in _ADVICE.items() if error.problem.startswith(start)), "")
    if "backslash" not in advice:
        # A line that was read as the start of a long value stops the parser only on the next.
        for number in (mark.line, mark.line - 1):
            line = lines[number][:_SEEN] if 0 <= number < len(lines) else ""
            for pattern, message in _CAUSES:
                if not line.lstrip().startswith("#") and (found := pattern.search(line)):
                    message = message or _name_the_space(found[0])
                    return number, found.end() - 1, message + _also(pattern, lines, number)
    if "not closed" in advice:
        return context.line, context.column, advice
    said = " ".join(filter(None, [error.problem, error.context]))
    if context and context.line != mark.line:
        said += f" from line {context.line + 1}"
    return mark.line, mark.column, f"{advice} ({said})" if advice else said


def _also(pattern: re.Pattern[str], lines: Sequence[str], shown: int) -> str:
    """The parser stops at the first, but a habit shows on other lines too."""
    others = [n + 1 for n, line in enumerate(lines) if n != shown and pattern.search(line[:_SEEN])]
    listed = ", ".join(map(str, others[:10])) + ", …" * (len(others) > 10)
    return f"; see also line{'s' * (len(others) > 1)} {listed}" if others else ""


def misread(text: str) -> str:
    """For text without quotes: why it is surely not what its author meant, if it is not."""
    if found := _ODD_SPACE.search(text):
        return _name_the_space(found[0])
    return _STRAIGHTEN if _CURLY_QUOTED.fullmatch(text) else ""


def cut_short(text: str, rest_of_line: str) -> str:
    """The same, for text that a `#` cuts short: `Order #A{{ id }}`, `Ticket #12`, `#alerts`."""
    if re.match(r" #(?:\d|(?![\s#]).*\{\{)" if text else r" +#[^\s#]", rest_of_line):
        return (
            f"YAML takes {quote(rest_of_line.strip())} for a comment; put the text in quotes or,"
            " if it is a comment, a space after the #"
        )
    return ""


def _name_the_space(text: str) -> str:
    odd = re.findall(_ODD, text)[0]
    name = unicodedata.name(odd).lower()
    return f"there is a {name} (U+{ord(odd):04X}) here; delete it, or type an ordinary space"
