"""The guard over the catalogues. What they must hold is read from the protos and the code."""

import re
import string

import pytest

from engine_service.messages import catalogue
from ripresa.names import short_names
from ripresa.text import LANGUAGES, choose_language
from ripresa.v1.continuation_pb2 import WaitKind
from ripresa.v1.graph_pb2 import Node
from ripresa.v1.reason_pb2 import Reason
from ripresa_console.words import LANGUAGE_NAMES, words
from tests.support.shell import ROOT

REASONS = set(short_names(Reason.DESCRIPTOR)[1])
REQUIRED = {
    "reason": REASONS,
    "step": {field.name for field in Node.DESCRIPTOR.oneofs_by_name["kind"].fields},
    "waiting": set(short_names(WaitKind.DESCRIPTOR)[1]),
}


def placeholders(sentences):
    return {
        f"{table}.{key}": {
            name for _, name, _, _ in string.Formatter().parse(sentence) if name is not None
        }
        for table, entries in sentences.items()
        for key, sentence in entries.items()
        if sentence.strip()
    }


def faults(sentences):
    found, english = placeholders(sentences), placeholders(catalogue("en"))
    required = {f"{table}.{key}" for table, keys in REQUIRED.items() for key in keys}
    known = required | {key for key in english if not key.startswith("reason.")}
    return {
        key
        for key in known | found.keys()
        if key not in known or key not in found or found[key] != english.get(key)
    }


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_reason_and_every_kind_of_step_has_a_sentence(language):
    assert faults(catalogue(language)) == set()
    english, own = catalogue("en")["reason"], catalogue(language)["reason"]
    assert language == "en" or not any(own[key] == english[key] for key in english)


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_console_has_all_its_words(language):
    assert placeholders(words(language)) == placeholders(words("en"))
    assert language in LANGUAGE_NAMES


def test_the_guard_sees_a_missing_sentence_a_stray_one_and_a_wrong_placeholder():
    damaged = {table: dict(entries) for table, entries in catalogue("it").items()}
    del damaged["reason"]["visit_limit"]
    damaged["reason"]["stray"] = "Niente."
    damaged["step"]["delay"] = "Atteso {durata}."
    assert faults(damaged) == {"reason.visit_limit", "reason.stray", "step.delay"}


def test_every_reason_is_given_by_some_code():
    # The table of status codes names reasons without giving any.
    files = (ROOT / "engine_service").rglob("*.py")
    given = {
        name.lower()
        for path in files
        for name in re.findall(r"\bREASON_(\w+)\b(?!: StatusCode)", path.read_text())
    }
    statements = "".join(path.read_text() for path in (ROOT / "engine_service").rglob("sql/*.sql"))
    assert {reason for reason in REASONS - given if f"'{reason}'" not in statements} == set()


@pytest.mark.parametrize(
    ("header", "language"),
    [
        ("", "en"),
        ("pt-BR", "pt"),
        ("DE_at", "de"),
        ("fr;q=0.2, nl;q=0.9", "nl"),
        ("pl;q=0", "en"),
        ("ja, *;q=0.5, es;q=0.4", "en"),
        ("it;q=x,,;", "en"),
    ],
)
def test_accept_language(header, language):
    assert choose_language(header) == language
