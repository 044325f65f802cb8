"""Expressions that give every filter, test and operator the operands that cost it most."""

from itertools import islice

from engine_service.core.expressions.filters import FILTERS
from engine_service.core.expressions.operators import ARITHMETIC, RELATIONS


def heavy_input(size):
    """Values of each type, each of about `size` bytes as JSON."""

    def shuffled(count):
        return (n * 7_919 % 1_000_003 for n in range(count))

    def nested(value, depth):
        return nested([value], depth - 1) if depth else value

    times = (
        f"2030-01-{1 + n % 28:02}T{n % 24:02}:00:00.{n:06}+02:00" for n in shuffled(size // 36)
    )
    return {
        "letters": "a" * size,
        "words": "ab " * (size // 3),
        "accents": "ßΣ" * (size // 4),
        "escapes": "%41+" * (size // 4),
        "digits": "1" * size,
        "json": "[" + "[]," * (size // 6 - 1) + "[]]",
        "near_miss": "a" * (size - 2_002) + "baa",
        "ones": [1] * (size // 2 - 1),
        "numbers": list(shuffled(size // 7)),
        "decimals": [n % 10 + 0.5 for n in shuffled(size // 4 - 1)],
        "long_numbers": [10**3_990 + n for n in range(size // 4_000 or 1)],
        "texts": [str(n) for n in shuffled(size // 9)],
        "times": list(times),
        "empties": [[] for _ in range(size // 3 - 1)],
        "pairs": [[str(n), 0] for n in shuffled(size // 13)],
        "rows": [{"a": n} for n in shuffled(size // 13)],
        "deep": nested([1] * (size // 2 - 200), 60),
        "keys": {str(n): 0 for n in shuffled(size // 11)},
        "deep_keys": {"a": {str(n): {} for n in shuffled(size // 12)}},
        "long_number": 10**3_990,
        "tiny_number": 5e-324,
    }


# What to try for a parameter, by its name. A filter with a new required one must be added here.
ARGUMENTS = {
    "prefix": ["input.near_miss"],
    "suffix": ["input.near_miss"],
    "old": ["'a'", "input.near_miss", "''"],
    "new": ["''", "input.letters"],
    "chars": ["input.letters"],
    "separator": ["'a'", "input.near_miss"],
    "pattern": ["'a'", "'a*b|a'", "'(a|b)*a(a|b){20}c'"],
    "attribute": ["'a'", "0"],
    "test": ["'in'", "'=='"],
    "other": ["input.numbers", "input.letters", "input.deep_keys", "now"],
    "default": ["input.ones"],
    "linecount": ["1", "1000000"],
    "fill_with": ["input.ones"],
    "levels": ["99"],
    "recursive": ["true"],
    "by": ["input.digits"],
    "format": ["input.escapes"],
    "thousands": ["input.letters"],
}


def calls(function):
    """With only what it requires, and then with each further argument in turn."""
    required = [
        each for each in function.parameters[1:] if each.default is function.signature.empty
    ]
    given = {each.name: ARGUMENTS[each.name][0] for each in required}
    variants = [given]
    for parameter in function.parameters[1:]:
        for argument in islice(ARGUMENTS.get(parameter.name, ()), parameter in required, None):
            # `other` means nothing to `select` without a test.
            test = (
                {"test": "'in'"} if parameter.name == "other" and parameter not in required else {}
            )
            variants.append(given | test | {parameter.name: argument})
    return [", ".join(f"{name}={value}" for name, value in each.items()) for each in variants]


def heavy_expressions(input):
    """By the filter or operator that they try."""
    found, seen = {}, set()
    for name, function in FILTERS.items():
        if function.function not in seen:
            seen.add(function.function)
            keys = [key for key in input if type(input[key]) in function.parameters[0].accepted]
            found[name] = [
                f"input.{key} | {name}({each})" for key in keys for each in calls(function)
            ]
    lists = [key for key in input if type(input[key]) is list]
    found["each"] = [f"input.{key} | each([it, 1])" for key in lists] + [
        "input.ones | each(input.ones)",
        "input.decimals | each(it ** 0.3)",
        "input.ones | where((input.long_number + it) // (input.long_number // 10 ** 2000))",
        "input.numbers | each(input.numbers | where(it == outer))",
    ]
    found["where"] = [f"input.{key} | where(it in input.{key})" for key in lists]
    found["operators"] = [
        f"input.{key} {symbol} input.{key}" for key in input for symbol in ("==", "<", "~", "+")
    ] + [f"input.long_number {symbol} input.tiny_number" for symbol in ARITHMETIC]
    found["in"] = [
        f"{part} in input.{key}" for key in lists for part in ("2", "now", "[2]", "true")
    ]
    found["in"] += ["input.near_miss in input.letters", "input.ones[1:]"]
    found["tests"] = [f"input.texts | select('{name}', 'b')" for name in RELATIONS]
    return found


def orders(count):
    """Everyday data, for `LIST_EXPRESSIONS`."""
    rows = [
        {
            "id": (id := n * 7_919 % count),
            "who": f"c{id % (count // 10)}",
            "price": id % 5_000 / 100,
            "at": f"2030-01-{1 + id % 28:02}T{id % 24:02}:{id % 60:02}:00+01:00",
            "lines": [{"n": 1}, {"n": 2}],
        }
        for n in range(count)
    ]
    return {
        "rows": rows,
        "ids": list(range(0, 2 * count, 2)),
        "customers": [{"id": f"c{n}", "name": f"Name {n}"} for n in range(count // 10)],
        "text": " ".join(f"INV-{n}" for n in range(count)),
    }


LIST_EXPRESSIONS = [
    "input.rows | map(attribute='id')",
    "input.rows | selectattr('id', 'in', input.ids)",
    "input.rows | rejectattr('price', '>', 3)",
    "input.rows | sum(attribute='price')",
    "input.rows | sort(attribute='who,id')",
    "input.rows | sort(attribute='at')",
    "input.rows | max(attribute='price')",
    "input.rows | unique(attribute='who')",
    "input.rows | join(',', 'who')",
    "input.rows | batch(50) | flatten",
    "input.rows | keyby('id') | items | from_items | merge({'a': 1})",
    "input.rows | each({'id': it.id, 'gross': (it.price * 1.22) | round(2)})",
    "input.rows | each(it.at | shift('1 month') | date)",
    "input.rows | where(it.id in input.ids)",
    "input.rows | where(it.who not in input.customers | map(attribute='id'))",
    "input.rows | each(it.price / input.rows | sum(attribute='price'))",
    "input.rows | each((input.customers | keyby('id'))[it.who].name)",
    "input.rows | each(it.lines | each([outer.id, it.n])) | flatten",
    "input.rows | groupby('who') | each([it.grouper, it.list | sum(attribute='price')])",
    "input.rows | groupby('who') | each(it.list | selectattr('id', 'in', input.ids) | length)",
    "input.rows | where(it.who is matching '^c1')",
    r"input.text | regex_findall('INV-([0-9]+)', 1)",
]
