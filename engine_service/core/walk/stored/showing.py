"""A stored continuation as an operator may see it."""

from collections.abc import Iterator, Sequence

from engine_service.core.walk.prefixes import Part, Prefixes
from engine_service.core.walk.stored.reading import as_text, parse, unreadable
from ripresa.v1 import continuation_pb2 as pb


def parse_whole(data: bytes, parts: Sequence[Part]) -> pb.Continuation:
    """For an operator: whole texts and no undos. It needs no graph, which may be damaged."""
    message, prefixes = parse(data), Prefixes(0, parts)
    _hide_undos(message)

    def whole(holder: pb.Binding | pb.OpenLoop, field: str, rest: str) -> str:
        if not (prefix := getattr(holder, field)).number:
            return rest
        text = prefixes.join(prefix.number, prefix.parts, rest.encode()).text
        holder.ClearField(field)  # type: ignore[arg-type]
        return text.decode()

    try:
        for strand in strands_of(message) if message.prefixes else ():
            for each in (*strand.variables, *strand.outputs):
                each.value_json = whole(each, "prefix", each.value_json)
            for loop in strand.loops:
                loop.items_json = whole(loop, "items_prefix", loop.items_json)
                for lines, field in (
                    (loop.results_json, "results_prefix"),
                    (loop.failures_json, "failures_prefix"),
                ):
                    lines[:] = whole(loop, field, as_text(lines)).split("\n")[:-1]
    except KeyError:
        raise unreadable("a part of it is missing") from None
    return message


def strands_of(message: pb.Continuation) -> Iterator[pb.Continuation]:
    yield message
    for loop in message.loops:
        for branch in loop.branches:
            yield from strands_of(branch.strand)
    for loser in message.undoing.losers:
        yield from (each.strand for each in loser.stragglers)


def _hide_undos(message: pb.Continuation) -> None:
    """A request may hold secrets. `Run.undos_left` says how many there are."""
    for strand in strands_of(message):
        for holder in (strand, *strand.loops, *strand.undoing.losers):
            holder.ClearField("undos")
    if message.HasField("undoing"):
        message.undoing.ClearField("due")
    for straggler in (each for loser in message.undoing.losers for each in loser.stragglers):
        # They are only copies, for its request and its undo.
        straggler.strand.ClearField("variables")
        straggler.strand.ClearField("outputs")
