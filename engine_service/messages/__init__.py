"""What callers are shown: runs and steps as the API's messages, and sentences in nine languages.

Each language has one catalogue, beside this file.
"""

import tomllib
from functools import cache
from importlib.resources import files

from engine_service.core.faults import short_name
from engine_service.core.steps import Step
from ripresa.text import write_duration
from ripresa.v1.reason_pb2 import Reason


@cache
def catalogue(language: str) -> dict[str, dict[str, str]]:
    return tomllib.loads((files(__package__) / f"{language}.toml").read_text(encoding="utf-8"))


def reason_sentence(language: str, reason: int) -> str:
    return catalogue(language)["reason"][short_name(Reason.ValueType(reason))]


def explain(language: str, reason: int, detail: str) -> str:
    """The detail, which names fields and values, is English. Others get a sentence before it."""
    return detail if language == "en" else f"{reason_sentence(language, reason)} ({detail})"


def step_sentence(language: str, step: Step, *, run_has_ended: bool) -> str:
    sentences, facts = catalogue(language), step.facts or {}
    if step.end is None:
        return sentences["waiting"]["never" if run_has_ended else step.variant].format(**facts)
    if step.reason:
        return explain(language, step.reason, facts["message"])
    key = step.variant or step.kind
    elapsed = write_duration(step.end - step.start)
    if step.undo and key == "skipped":
        return sentences["step"]["undo_skipped"].format(**facts)
    sentence = sentences["step"][key].format(port=step.port, elapsed=elapsed, **facts)
    return sentences["step"]["undone"].format(what=sentence) if step.undo else sentence
