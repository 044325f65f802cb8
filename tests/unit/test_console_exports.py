"""Users' text in a CSV file."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ripresa_console.exports import as_csv


def read(rows, separator=","):
    text = io.StringIO(as_csv(rows, separator).decode(), newline="")
    return list(csv.reader(text, delimiter=separator))


FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\t=A1", "\r\n=A1", "\uff1dA1"]
VALUES = ["007", "1/2", "1e9", "€5", "March 2027", "12:30 PM", "TRUE", "#N/A"]


@pytest.mark.parametrize("text", FORMULAS + VALUES)
def test_what_a_spreadsheet_would_compute_or_convert_is_marked_as_text(text):
    assert read([[text]]) == [[f"'{text}"]]


def test_plain_text_and_our_own_numbers_are_left_alone():
    assert read([["a = b", "3 plums", "città; 東京", 7]]) == [
        ["a = b", "3 plums", "città; 東京", "7"]
    ]


@given(st.lists(st.text("=+-@'\",;\r\n\t 1aé"), min_size=1), st.sampled_from(",;"))
def test_taking_off_one_apostrophe_gives_every_text_back(texts, separator):
    [cells] = read([texts], separator)
    assert [cell.removeprefix("'") for cell in cells] == texts
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
