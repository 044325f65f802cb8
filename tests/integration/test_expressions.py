"""Expressions in a real engine, which suspends them halfway and has a subprocess for patterns."""

from tests.support.flows import assign, chain, delay, end, output
from tests.support.heavy import orders


def test_long_expressions_give_the_same_in_an_engine_and_after_a_park(client):
    input = orders(4_000) | {"long": "x" * 400_000 + "INV-7"}
    flow = chain(
        keep=assign(
            totals="{{ input.rows | groupby('who') | each(it.list | sum('price')) }}",
            invoice="{{ input.long | regex_search('x*INV-([0-9]+)', 1) }}",
        ),
        pause=delay("0.4s"),
        done=end(["{{ vars.totals | sum | fixed }}", "{{ vars.invoice }}"]),
    )
    run = client.wait(client.run(flow, input))
    assert output(run) == ["79980.00", "7"]
