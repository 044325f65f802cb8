"""Numbers as people type them."""

import random
from decimal import Decimal

import pytest
from babel.numbers import format_decimal

from ripresa_console.numbers import Unreadable, decimal_mark, read_number
from ripresa_console.words import LANGUAGE_NAMES


def read(typed, language, browser=""):
    try:
        return read_number(typed, decimal_mark(language, browser))
    except Unreadable as error:
        return error.key


ONE_READING = {
    "12,50": "12.5",
    "12.50": "12.5",
    "1.250,50": "1250.5",
    "1,250.50": "1250.5",
    " 1\u202f250,50 ": "1250.5",
    "1'250.50": "1250.5",
    "1 250": "1250",
    "1.250.000": "1250000",
    "1250,500": "1250.5",
    "0,125": "0.125",
    "\u22127,5": "-7.5",
    "+,5": "0.5",
    "1,5e3": "1500",
    "9.007.199.254.740.993,00": "9007199254740993",
    "1" * 60: "1" * 60,
    "12345678901234567,89": "long_number",
    "1e-999": "long_number",
    **dict.fromkeys(["1,2,3", "1.25,50", "1,250,50", "12 50", "-", ",", "e3", "12 €"], "bad_value"),
}


@pytest.mark.parametrize("language", LANGUAGE_NAMES)
def test_a_number_with_one_reading_has_it_on_every_page(language):
    assert {typed: read(typed, language) for typed in ONE_READING} == ONE_READING


@pytest.mark.parametrize(
    ("language", "browser", "point", "comma"),
    [
        ("it", "it-IT,it;q=0.9", "ambiguous_number", "1.25"),
        ("en", "en-GB", "1.25", "ambiguous_number"),
        ("en", "xx-odd, *", "1.25", "ambiguous_number"),
        ("es", "es-MX", "ambiguous_number", "ambiguous_number"),
        ("en", "tr", "ambiguous_number", "ambiguous_number"),
    ],
)
def test_three_digits_after_a_mark_need_it_to_be_the_readers_own(language, browser, point, comma):
    assert [read(typed, language, browser) for typed in ("1.250", "1,250")] == [point, comma]


@pytest.mark.parametrize(("typed", "meanings"), [("1.000", (1000, 1)), ("-3,141", (-3141, -3.141))])
def test_both_ways_out_of_an_ambiguity_are_accepted(typed, meanings):
    with pytest.raises(Unreadable) as raised:
        read_number(typed, None)
    offered = (raised.value.values[name] for name in ("whole", "fraction"))
    assert tuple(float(read_number(each, None)) for each in offered) == meanings


@pytest.mark.parametrize("language", LANGUAGE_NAMES)
def test_a_number_written_as_its_language_does_is_never_misread(language):
    chance = random.Random(1)
    for _ in range(300):
        number = Decimal(chance.randint(-(most := 10 ** chance.randint(1, 14)), most))
        number = number.scaleb(-chance.randint(0, 4))
        found = read(format_decimal(number, locale=language, decimal_quantization=False), language)
        if found == "ambiguous_number":
            assert (1_000 <= abs(number) < 1_000_000, number % 1) == (True, 0)
        else:
            assert Decimal(found) == number
