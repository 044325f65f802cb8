"""A run's steps in a terminal. Of a long run, only as many as a person will read."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from google.protobuf.timestamp_pb2 import Timestamp

from engine_service.core.times import ZERO
from ripresa.names import word
from ripresa.text import clip, write_duration
from ripresa.v1.run_pb2 import Pass, Progress, Step
from ripresa.v1.run_service_pb2 import ListStepsRequest
from ripresa_cli.output import say

if TYPE_CHECKING:
    from ripresa import Client

# A run with more steps than this is shown by its first, its open and its last ones.
MOST_STEPS = 200
_EXCERPT = 20
# A loop with this many passes gets a progress bar.
_LONG_LOOP = 10
_BAR_WIDTH = 20


def read_excerpt(client: "Client", run_id: str) -> list[Step]:
    """The steps worth showing, in order. The time it takes does not grow with the run."""

    def read(count: int, *, start: int = 0, only_open: bool = False) -> Iterable[Step]:
        request = ListStepsRequest(
            run_id=run_id, page_size=count, start_position=start, only_open=only_open
        )
        return islice(client.each(request), count)

    first = list(read(MOST_STEPS + 1))
    if len(first) <= MOST_STEPS:
        return first
    steps = [
        *first[:_EXCERPT],
        *read(_EXCERPT, only_open=True),
        *read(_EXCERPT, start=-_EXCERPT),
    ]
    by_position = {step.position: step for step in steps}
    return [by_position[position] for position in sorted(by_position)]


def say_timeline(steps: Sequence[Step], since: Timestamp) -> None:
    """Says where steps have been left out."""
    width, expected = max((len(step.node_id) for step in steps), default=0), 0
    for step in steps:
        if gap := step.position - expected:
            say(f"{'':14}⋮ {gap:,} more; --all shows every step", dim=True)
        say_step(step, since, width)
        expected = step.position + 1


def say_step(step: Step, since: Timestamp, width: int) -> None:
    """When it began, counted from `since`, and what happened. `width` is that of the node's id."""
    ended = step.HasField("elapsed")
    colour: str | None
    if step.stopped:
        mark, colour = "-", "bright_black"
    elif step.undo and ended and not step.reason:
        mark, colour = "↩", "cyan"
    else:
        mark, colour = ("✗", "red") if step.reason else ("✓", None) if ended else ("…", "yellow")
    notes = [f"{passes_label(step.passes)}:"] if step.passes else []
    if step.undo and mark != "↩":
        notes.append("undo:")
    notes.append(clip(step.message, 300))
    if step.reason:
        notes.append(f"[{word(step, 'reason')}]")
    if step.durable and ended:
        notes.append(f"(parked {write_duration(step.elapsed.ToTimedelta())})")
    if step.child_run_id:
        notes.append(f"(run {step.child_run_id})")
    when = "+" + write_duration(max(step.start_time.ToDatetime() - since.ToDatetime(), ZERO))
    say(f"  {when:>10}  {mark} {step.node_id:{width}}  {' '.join(notes)}", fg=colour)
    if is_long_loop(step):
        say(f"{'':{width + 18}}{progress_bar(step.progress)}", fg=colour)


def passes_label(passes: Iterable[Pass]) -> str:
    """`each[3].quotes[0]` is the first branch of `quotes`, in the fourth pass of `each`."""
    return ".".join(f"{each.node_id}[{each.index}]" for each in passes)


def is_long_loop(step: Step) -> bool:
    return max(step.progress.total, step.progress.begun) >= _LONG_LOOP


def progress_bar(progress: Progress) -> str:
    """Only counts, where the total is not known."""
    done = progress.succeeded + progress.failed
    if progress.total:
        bar = "█" * (_BAR_WIDTH * done // progress.total)
        parts = [f"{bar:░<{_BAR_WIDTH}} {done:,} of {progress.total:,} done"]
    else:
        parts = [f"{done:,} done"]
    if progress.failed:
        parts.append(f"{progress.failed:,} failed")
    if progress.item:
        parts.append(f"now at {progress.item}")
    return ", ".join(parts)
