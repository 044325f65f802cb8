"""What is raised for a file that cannot be read. It imports nothing, so anyone may catch it."""

from typing import NamedTuple

_MOST_MISTAKES = 100


class Mistake(NamedTuple):
    # `FILE:LINE:COLUMN`, or as much of that as there is.
    place: str
    message: str
    # The line, and under it a pointer to the column.
    excerpt: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class ReadError(ValueError):
    """A file or a dict is not a flow. Its text has one line for each of its `mistakes`."""

    def __init__(self, *mistakes: Mistake) -> None:
        super().__init__(*mistakes)
        self.mistakes = mistakes

    def __str__(self) -> str:
        return "\n".join(map(str, self.mistakes))


class TooMuch(ReadError):
    """Past a limit, where reading on could take for ever."""


class Gathering:
    """Lets a reader go on past a mistake, so that one attempt reports them all.

    A `with` block ends at its first mistake, which is noted. Blocks nest, and the outermost raises
    all that were noted. So what is built from a file with a mistake is never used by accident.
    """

    def __init__(self) -> None:
        # With repeats, as an alias has the same node read again.
        self.count = 0
        self._mistakes: dict[Mistake, None] = {}
        self._depth = 0

    def __enter__(self) -> None:
        if not self._depth:
            self.count, self._mistakes = 0, {}
        self._depth += 1

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self._depth -= 1
        if isinstance(error, ReadError):
            self.count += 1
            self._mistakes.update(dict.fromkeys(error.mistakes))
        elif error:
            return False
        if self._depth:
            return not isinstance(error, TooMuch) and self.count < _MOST_MISTAKES
        if self._mistakes:
            raise ReadError(*sorted(self._mistakes, key=_position)) from None
        return False


def _position(mistake: Mistake) -> list[int]:
    return [int(part) for part in mistake.place.split(":")[-2:] if part.isdecimal()]
