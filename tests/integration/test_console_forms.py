"""An approval's schema as inputs, and what is said when they are filled in wrongly."""

import json
import re

import pytest

from tests.support.flows import ask, chain
from tests.support.site import words_of

SIZES = [{"const": "s", "title": "Small"}, {"const": "l", "title": "Large"}]
SCHEMA = {
    "required": ["day", "at", "size", "rate", "note", "team", "tags"],
    "$defs": {"Team": {"enum": ["north", "south"], "title": "Team"}},
    "properties": {
        "day": {"type": "string", "format": "date", "default": "2030-01-31"},
        "at": {"type": "string", "format": "date-time"},
        "size": {"oneOf": SIZES, "default": "l"},
        "rate": {"type": "number", "default": 1.125},
        "note": {"type": ["string", "null"]},
        "team": {"anyOf": [{"$ref": "#/$defs/Team"}, {"type": "null"}]},
        "tags": {"type": "array", "items": {"enum": ["a", "b"]}, "default": ["b"]},
    },
}


@pytest.fixture
def asking(api):
    def asking(schema):
        run = api.run(chain(q=ask(form=schema)))
        return run, f"/approvals/{run.waiting.approval_id}"

    return asking


def test_dates_defaults_titled_choices_and_nullable_fields_get_inputs(api, visitor, asking):
    run, path = asking(SCHEMA)
    italian = {"accept-language": "it"}
    text = visitor.get(path, **italian).text
    for markup in (
        '<input type="date" min="1000-01-01" max="9999-12-31" value="2030-01-31"',
        '<input type="datetime-local"',
        "selected>Large</option>",
        'value="1,1250"',
        ">north</option>",
        'name="field6-1" value="&#34;b&#34;" checked',
    ):
        assert markup in text
    assert text.count("<textarea") == 1

    typed = {"field0": "2030-02-01", "field1": "2030-07-01T09:30", "field2": '"s"'}
    typed |= {"field3": "1,1250", "field6-0": '"a"', "zone": "Europe/Rome"}
    assert visitor.submit(path, headers=italian, decision="approve", **typed).status == 303
    assert json.loads(api.approval(run).decisions[0].form_json) == {
        "day": "2030-02-01",
        "at": "2030-07-01T09:30:00+02:00",
        "size": "s",
        "rate": 1.125,
        "note": None,
        "team": None,
        "tags": ["a"],
    }


@pytest.mark.parametrize(
    ("amount", "says"), [("101", "Deve essere al massimo 99,5."), ("tanti", "non è leggibile")]
)
def test_every_mistake_is_told_at_its_field_in_the_reader_s_language(visitor, asking, amount, says):
    properties = {
        "a": {"title": "Importo", "type": "number", "maximum": 99.5},
        "b": {"title": "Contatto", "type": "string", "format": "email"},
        "c": {"title": "Codice", "type": "string"},
        "d": {"title": "Giusto", "type": "string", "pattern": "^x"},
    }
    _, path = asking({"required": list(properties), "properties": properties})
    typed = {"field0": amount, "field1": "ada", "field3": "xy"}
    text = visitor.submit(path, headers={"accept-language": "it"}, decision="approve", **typed).text
    labels = [words_of(each) for each in re.findall("(?s)<label>.*?</label>", text)]
    assert says in labels[0]
    assert labels[1:4] == [
        "Contatto (obbligatorio) Deve essere un indirizzo email.",
        "Codice (obbligatorio) Questo campo è obbligatorio.",
        "Giusto (obbligatorio)",
    ]


def test_a_mistake_that_only_the_engine_can_see_is_told_in_its_words(visitor, asking):
    _, path = asking({"properties": {"code": {"type": "string", "pattern": "^(?!bad)"}}})
    answer = visitor.submit(path, decision="approve", field0="bad")
    assert re.search(r"was not recorded\. .*code", answer.text)
    assert 'value="bad"' in answer.text


@pytest.mark.parametrize(
    "part",
    [
        True,
        {"$ref": "#"},
        {"enum": []},
        {"type": "array", "items": True, "default": 3},
        {"anyOf": [True, {"type": "null"}]},
        {"type": "number", "default": "many"},
        {"type": "number", "default": True},
        {"type": "string", "format": "date-time", "default": "soon"},
        {"type": ["string", "number"], "minLength": 5},
    ],
)
def test_an_odd_schema_still_gives_a_form(visitor, asking, part):
    _, path = asking({"required": ["x", "y"], "properties": {"x": part}})
    assert 'name="field0"' in visitor.get(path).text
    assert visitor.submit(path, decision="approve", field0='"a"', zone="../x").status == 400
