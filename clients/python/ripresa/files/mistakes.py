"""What is raised for a file that cannot be read. It imports nothing, so anyone may catch it."""

from collections.abc import Sequence
from typing import NamedTuple


class Mistake(NamedTuple):
    # `FILE:LINE:COLUMN`, or as much of that as there is.
    place: str
    message: str
    # The line, and under it a pointer to the column.
    excerpt: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class ReadError(ValueError):
    """A file or a dict is not a flow. Its text has one line for each of its `mistakes`."""

    def __init__(self, *mistakes: Mistake) -> None:
        super().__init__(*mistakes)
        self.mistakes = mistakes

    def __str__(self) -> str:
        return "\n".join(map(str, self.mistakes))
