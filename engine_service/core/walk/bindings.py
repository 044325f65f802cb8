"""The two ways in which a walk holds users' data. Each value is encoded and measured only once."""

from collections.abc import Collection

from engine_service.core.limits import KIB
from engine_service.core.pacing import pace
from engine_service.core.values import Json, decode, paced_encode
from engine_service.core.walk.prefixes import Prefix

_DECODED_AT_ONCE = 64 * KIB


class Bindings:
    """Values by name: a strand's `vars`, or its `steps`."""

    __slots__ = ("prefixes", "size", "texts", "values")

    def __init__(self, parent: "Bindings | None" = None) -> None:
        # What the strand can read. A parent stands still while it has branches, so a copy will do.
        self.values: dict[str, Json] = dict(parent.values) if parent else {}
        # As JSON, only what the strand has written itself.
        self.texts: dict[str, bytes] = {}
        self.size = 0
        self.prefixes: dict[str, Prefix] = {}

    def growth(self, name: str, text: bytes) -> int:
        old = self.texts.get(name)
        return len(text) + len(name) + len('"":,') if old is None else len(text) - len(old)

    def put(self, name: str, value: Json, text: bytes) -> None:
        self.size += self.growth(name, text)
        self.values[name], self.texts[name] = value, text

    def put_all(self, values: dict[str, Json], texts: dict[str, bytes], growth: int) -> None:
        self.values |= values
        self.texts |= texts
        self.size += growth

    def take_over(self, branch: "Bindings") -> None:
        for name, text in branch.texts.items():
            self.put(name, branch.values[name], text)
        self.prefixes |= branch.prefixes

    def copy_of(self, names: Collection[str] | None, earlier: "Bindings") -> "Bindings":
        """With these of its values, or else with all, as if it had written each itself.

        `earlier` keeps what was last copied. Copies of one value get the very same text, which is
        then stored and counted only once.
        """
        copy = Bindings()
        for name, value in self.values.items():
            if names is None or name in names:
                if name not in earlier.values or earlier.values[name] is not value:
                    earlier.put(name, value, paced_encode(value))
                copy.put(name, value, earlier.texts[name])
        return copy

    def forget(self, names: frozenset[str]) -> None:
        for name in [name for name in self.texts if name in names]:
            del self.values[name]
            text = self.texts.pop(name)
            self.size -= self.growth(name, text)


class Lines:
    """A list that only grows, as a line of JSON for each item."""

    __slots__ = ("count", "prefix", "text")

    def __init__(self, text: bytearray | None = None, prefix: Prefix | None = None) -> None:
        self.text = bytearray() if text is None else text
        self.count = self.text.count(b"\n")
        self.prefix = prefix

    def append(self, item: bytes) -> None:
        self.text += item + b"\n"
        self.count += 1

    def take_over(self, other: "Lines") -> None:
        """Moves the other's lines to the end of these."""
        if other.count:
            self.text += other.text
            self.count += other.count
            other.text, other.count, other.prefix = bytearray(), 0, None

    def lines(self) -> list[bytes]:
        return bytes(self.text).split(b"\n")[:-1]

    def values(self) -> list[Json]:
        values, start = list[Json](), 0
        while start < len(self.text):
            end = self.text.index(b"\n", min(start + _DECODED_AT_ONCE, len(self.text) - 1))
            values += decode(b"[" + self.text[start:end].replace(b"\n", b",") + b"]")
            start = end + 1
            pace()
        return values
