"""Numbers compute as the decimals that were written."""

import random
from decimal import ROUND_HALF_UP, Decimal, localcontext

import pytest

from engine_service.core.values import decode, encode
from tests.support.expressions import assert_gives, failure_of, value_of


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("[0.1 + 0.2 == 0.3, 0.3 - 0.1 >= 0.2, 1.1 * 1.1 > 1.21]", [True, True, False]),
        (
            "[0.3 // 0.1, 0.3 % 0.1, -7.5 // 2, 1.1 ** 2, 2 ** -2, 4 ** 0.5]",
            [3.0, 0.0, -4.0, 1.21, 0.25, 2.0],
        ),
        ("[(1 / 3 * 3) | int, (input / 7 * 7) | int, -(input / 7) * -7]", [1, 29, 29.0]),
        ("((input / 7 if input else 0) * 7) | int", 29),
        ("((input / 7) | default(0) | abs * 7) | round(0, 'floor')", 29),
        ("[1 / 3, 1 / 3 == 0.3333333333333333, 1 / 3 ~ '']", [1 / 3, True, "0.3333333333333333"]),
        (
            "[[0.1, 0.1, 0.1] | sum, [1, 0.5] | sum(start=0.1), [] | sum, [2, 3] | sum]",
            [0.3, 1.6, 0, 5],
        ),
        ("[1e17, 0.01, -1e17] | sum", 0.01),
        (
            "[2 ** 64 + 1, (2 ** 64 + 1) * 3 / 3, 0 * input, input + 0]",
            [2**64 + 1, 2**64 + 1, 0, 29],
        ),
        ("[1e23 | int == 10 ** 23, 1e23 == 10 ** 23, 1e23 < 10 ** 23]", [True, True, False]),
        (
            "[-2.5 | round, 1.005 | round(2), 1250 | round(-2), -0.001 | round(2)]",
            [-3, 1.01, 1300, 0.0],
        ),
        (
            "[0.125 | round(2, 'even'), 0.135 | round(2, 'even'), -0.11 | round(1, 'ceil')]",
            [0.12, 0.14, -0.1],
        ),
        (
            "[5 | fixed, 1.005 | fixed(2), -0.004 | fixed, -1234.5 | fixed(0)]",
            ["5.00", "1.01", "0.00", "-1235"],
        ),
        (
            "[1250.5 | fixed(2, ',', '.'), 1e21 | fixed(1), 1e-7 | fixed(7)]",
            ["1.250,50", f"1{'0' * 21}.0", "0.0000001"],
        ),
        (
            "['19.99' | float * 100, 'nan' | float(0), '1e999' | int(1), true | int]",
            [1999.0, 0, 1, 1],
        ),
        ("(1000 * (1 + 0.05 / 12) ** 360) | round(8)", 4467.74431401),
        ("[3.0 is odd, 2.5 is even, 0.3 is divisibleby 0.1]", [True, False, True]),
    ],
)
def test_what_numbers_give(source, expected):
    assert_gives(source, expected, 29)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("1.5 / input", "division by zero"),
        ("1 % input", "division by zero"),
        ("input ** -0.5", "division by zero"),
        ("1e308 * (input + 10)", "not a finite number"),
        ("(input + 10.5) ** 1e300", "not a finite number"),
        ("(input - 8) ** 0.5", "not a finite number"),
        ("[1e308, 1e308, input] | sum", "not a finite number"),
        ("(input ~ '.5') | int", "`int` cannot take `0.5`"),
    ],
)
def test_what_is_no_number_fails(source, cause):
    assert cause in failure_of(source, 0)


def test_invoices_come_out_as_decimal_arithmetic_has_them():
    chance, cent = random.Random(13), Decimal("0.01")
    source = "(input.lines | each(it[0] * it[1]) | sum / input.parts * (1 + input.vat)) | fixed"
    for _ in range(500):
        lines = [
            (Decimal(chance.randrange(-(10**4), 10 ** chance.randint(1, 10))) * cent, count)
            for count in chance.choices(range(1, 30), k=chance.randint(1, 6))
        ]
        vat, parts = chance.randrange(250) * Decimal("0.001"), chance.choice([1, 2, 3, 7, 12])
        with localcontext(prec=60):
            total = sum(price * count for price, count in lines) * (1 + vat) / parts
        text = ",".join(f"[{price},{count}]" for price, count in lines)
        input = decode(f'{{"lines":[{text}],"vat":{vat},"parts":{parts}}}')
        assert Decimal(value_of(source, input)) == total.quantize(cent, ROUND_HALF_UP)


def test_fifteen_digits_are_exact_from_input_to_output():
    chance = random.Random(15)
    for _ in range(1_000):
        scale = Decimal(10) ** -chance.randint(1, 20)
        left, right = (chance.randrange(10**14, 5 * 10**14) * scale for _ in "ab")
        given = value_of("input[0] + input[1]", decode(f"[{left},{right}]"))
        assert Decimal(encode(given).decode()) == left + right
