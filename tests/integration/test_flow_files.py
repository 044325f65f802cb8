"""From a file to the wire."""

import json
from collections import defaultdict

import ripresa
from tests.support.mock import Answer, Mock
from tests.support.shell import ROOT


def test_a_query_and_a_form_go_as_written_and_an_amount_as_a_number(client, mock, tmp_path):
    server = mock.endpoint()
    (path := tmp_path / "flow.yaml").write_text(f"""
        nodes:
          - id: start
            trigger:
          - id: form
            http:
              method: POST
              url: {server.url}
              query: {{api: 2.0, v: 1.10}}
              form: {{phone: +15555550123}}
          - id: json
            http: {{method: POST, url: "{server.url}", body: {{amount: 12.50}}}}
        wires: [{{source: start, target: form}}, {{source: form, target: json}}]
    """)
    client.run(ripresa.load_flow(path))
    first, second = server.calls
    assert (first.target.partition("?")[2], first.body) == (
        "api=2.0&v=1.10",
        b"phone=%2B15555550123",
    )
    assert json.loads(second.body) == {"amount": 12.5}


def test_the_revenue_example_pages_through_a_real_server(client):
    def page(call):
        number = int(call.target.partition("page=")[2][0])
        order = {"address": {"country": "it"}, "lines": [{"price": 0.1, "quantity": number}]}
        return Answer(body={"orders": [order], "next_page": number + 1 if number < 3 else None})

    with Mock() as shop:
        endpoint = shop.endpoint(page)
        shop.endpoints = defaultdict(lambda: endpoint)
        client.manage("SaveConnection", name="shop", origin=shop.origin)
        run = client.run(ripresa.load_flow(ROOT / "examples/revenue.yaml"), {"since": "2030-01-01"})
    assert json.loads(run.output_json) == {
        "total": "0.60 EUR",
        "countries": [{"country": "IT", "orders": 3, "total": 0.6}],
    }
