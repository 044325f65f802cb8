"""The text of a file that a person saved."""

import json
from pathlib import Path

from ripresa.files.mistakes import Mistake, ReadError


def read_text(path: Path, largest: int) -> str:
    """In UTF-8, or in the UTF-16 that Windows' tools write. `largest` counts bytes."""
    try:
        with path.open("rb") as file:
            data = file.read(largest + 1)
    except OSError as error:
        raise ReadError(Mistake(str(path), str(error.strerror))) from None
    return as_text(data, path, largest)


def as_text(data: bytes, path: Path, largest: int) -> str:
    if len(data) > largest:
        raise ReadError(Mistake(str(path), f"a file may take {largest >> 20} MiB"))
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ReadError(Mistake(f"{path}:{line}", "not UTF-8 text; save it as UTF-8")) from None
