"""Users' text in a CSV file."""

import csv
import io
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ripresa_console.exports import as_csv


def read(rows, separator=","):
    text = io.StringIO(as_csv(rows, separator).decode(), newline="")
    return list(csv.reader(text, delimiter=separator))


FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\x0b=A1", "\uff1dA1"]
VALUES = ["007", "1/2", "1e9", "€5", "March 2027", "12:30 PM", "TRUE", "#N/A"]


@pytest.mark.parametrize("text", FORMULAS + VALUES)
def test_what_a_spreadsheet_would_compute_or_convert_is_marked_as_text(text):
    assert read([[text]]) == [[f"'{text}"]]


def test_plain_text_and_our_own_numbers_are_left_alone():
    assert read([["a = b", "3 plums", "città; 東京", 7]]) == [
        ["a = b", "3 plums", "città; 東京", "7"]
    ]


def test_only_a_split_that_would_begin_a_formula_is_marked():
    texts = ["x;=1+1", "x,=1+1", "x\r\n- y", "x\t@y; z"]
    assert read([texts], ",") == [["x;'=1+1", "x,=1+1", "x\r\n'- y", "x\t'@y; z"]]
    assert read([texts], ";") == [["x;=1+1", "x,'=1+1", "x\r\n'- y", "x\t'@y; z"]]


TEXTS = st.lists(st.text("=+-@'\",;\r\n\t 1aé"), min_size=1)


@given(TEXTS, st.sampled_from(",;"), st.sampled_from(",;\t"))
@example(["id", "x;=1+1"], ",", ";")
@example(["id", 'x,"=1+1'], ";", ",")
@example(["id", "x\n=1+1"], ",", "\t")
def test_no_cell_is_a_formula_whichever_separator_the_file_is_opened_with(texts, ours, theirs):
    text = io.StringIO(as_csv([texts], ours).decode(), newline="")
    cells = [cell for row in csv.reader(text, delimiter=theirs) for cell in row]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)


@given(TEXTS, st.sampled_from([",;", ";,"]))
def test_taking_off_the_apostrophes_gives_every_text_back(texts, separators):
    ours, other = separators
    [cells] = read([texts], ours)
    assert [re.sub(f"(^|[{other}\t\r\n])'", r"\1", cell) for cell in cells] == texts
