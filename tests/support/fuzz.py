"""Feeds the readers damaged copies of good inputs. Anything but a reason ends the process.

`python -m tests.support.fuzz [SEED [ROUNDS]]` prints how many each reader took and refused.
"""

import random
import resource
import sys
import tempfile
from pathlib import Path

from engine_service.core.expressions import template
from engine_service.core.faults import Fault
from engine_service.core.graph import examine
from engine_service.core.nodes.fields import bare_scope
from engine_service.core.times import read_duration
from ripresa.files.flow import FlowFile
from ripresa.files.mistakes import ReadError

INPUT = {"text": "ab" * 50_000, "list": list(range(5_000)), "n": 10**300}
EXPRESSIONS = [
    "{{ input.text | replace('a', input.text[:9]) | split('b') | join(input.n ~ '') | length }}",
    "{{ (input.n ** 9 * input.n) // 7 % 9 }} {{ [input, input] | tojson | fromjson | first }}",
    "{{ (input.list + input.list) | unique | sort(true) | sum | round(2) if now | shift('9d') }}",
]
DURATIONS = ["1h30m", "P2DT3H", "90", "1.5 days"]
PIECES = [*"{}[]()'\"\\|:,&*!#-9\t\n\0", "{{", "}}", "**", "9" * 40, "<<: ", "input.text", "\ufeff"]


def damage(text, chance):
    for _ in range(chance.choice([1, 1, 2, 5])):
        start = chance.randrange(len(text) + 1)
        end = min(start + chance.choice([0, 1, 4, 30]), len(text))
        piece = chance.choice([chance.choice(PIECES), "", text[start:end] * chance.choice([2, 50])])
        text = text[:start] + piece + text[end:]
    return text


def main(seed=0, rounds=1_500):
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (rounds // 25,) * 2)
    flows = [
        path.read_text()
        for path in sorted(Path("examples").glob("*.yaml"))
        if ".test." not in path.name
    ]
    with tempfile.TemporaryDirectory() as folder:

        def read_file(text):
            (path := Path(folder, "flow.yaml")).write_text(text)
            file = FlowFile.read(path)
            return list(map(file.explain, examine(file.graph)[1]))

        chance = random.Random(seed)
        for read, samples in (
            (lambda text: template(text).evaluate(bare_scope(INPUT)), EXPRESSIONS),
            (read_duration, DURATIONS),
            (read_file, flows),
        ):
            refused = 0
            for _ in range(rounds):
                try:
                    read(text := damage(chance.choice(samples), chance))
                except (Fault, ReadError):
                    refused += 1
                except BaseException as error:
                    error.add_note(repr(text))
                    raise
            print(rounds - refused, refused)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
