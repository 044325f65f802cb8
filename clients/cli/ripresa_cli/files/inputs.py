"""An input, a payload or a form in a file."""

import json
import re
from pathlib import Path

from ripresa.files.mistakes import Mistake, ReadError
from ripresa.files.text import read_text

LARGEST = 1 << 20

# Each pattern is matched against the text at which the parser stopped.
_ADVICE = {
    r"```": "remove the Markdown fences (```)",
    r"//|/\*|#": "JSON has no comments",
    r",?\s*[}\]]": "a comma may not come last, nor a value be missing",
    r"['\u2018\u2019\u201c\u201d\u201e]": 'write straight double quotes: "..."',
    r"\u00a0": "there is a no-break space here; type an ordinary one",
    r"(True|False|None)\b": "write true, false or null",
}


def read_json(path: Path) -> str:
    """JSON stays the text that it is, so no digit is lost. YAML is read as a flow's data is."""
    if path.suffix.lower() in (".yaml", ".yml"):
        return _from_yaml(path)
    text = read_text(path, LARGEST)
    if not text.strip():
        raise ReadError(Mistake(str(path), "empty"))
    try:
        # The engine checks it too, but could only give a mistake's byte offset, not its line.
        json.loads(text, parse_int=len)
    except json.JSONDecodeError as error:
        rest = text[error.pos :]
        advice = next((say for start, say in _ADVICE.items() if re.match(start, rest)), error.msg)
        place = f"{path}:{error.lineno}:{error.colno}"
        raise ReadError(Mistake(place, f"not valid JSON: {advice}")) from None
    except RecursionError:
        raise ReadError(Mistake(str(path), "nested too deep")) from None
    return text


def _from_yaml(path: Path) -> str:
    from ripresa.files.source import Source
    from ripresa.payloads import to_json

    source = Source(path)
    if len(source.documents) != 1:
        raise ReadError(Mistake(str(path), f"it holds {len(source.documents)} values, and not one"))
    return to_json(source.json(source.documents[0]))
