"""The flows at a glance, a run's form, and a schedule's page."""

import json

from ripresa.v1.flow_service_pb2 import ListFlowsRequest
from tests.support.flows import assign, chain, end, listen, trigger
from tests.support.site import hidden_fields, link_to, rows_of, words_of

ORDER = {
    "type": "object",
    "required": ["amount"],
    "properties": {
        "amount": {"type": "number", "minimum": 1, "title": "Amount"},
        "size": {"enum": [1, 2], "default": 2},
        "note": {"type": "string", "maxLength": 3},
    },
}


def test_the_list_shows_schedules_queues_and_failures(api, visitor):
    api.save(chain("daily", start=trigger(cron="0 9 1 1 *", time_zone="Europe/Rome")))
    api.save(chain("narrow", start=trigger(concurrency=[{"limit": 1}]), hear=listen()))
    api.save(chain("shaky", keep=assign(x="{{ 1 / input }}")))
    for _ in range(3):
        api.run("narrow")
    *_, newest = (api.run("shaky", number) for number in (0, 1, 0))
    page = visitor.get("/flows")
    daily, narrow, shaky = (row[1:] for row in rows_of(page))
    assert (daily[0].startswith("0 9 1 1 * Europe/Rome Next:"), daily[1:]) == (True, ["", ""])
    assert narrow == ["", "3 2 queued", ""]
    assert (shaky[2].split()[0], f'href="/runs/{newest.id}"' in page.text) == ("2", True)
    assert [len(rows_of(visitor.get(link_to(page, count)))) for count in "32"] == [3, 2]
    assert not api.flows.ListFlows(ListFlowsRequest()).flows[0].HasField("activity")


def test_the_command_line_has_the_same_counts_and_the_audit_log_s_filters(client, shell):
    client.save(chain("calm", hear=listen()))
    client.save(chain("shaky", keep=assign(x="{{ 1 / input }}")))
    client.run("calm")
    client.run("shaky", 0)
    counts = [line.split()[-3:] for line in shell("flows", "--activity").splitlines()[1:]]
    assert counts == [["1", "0", "0"], ["0", "0", "1"]]
    filters = ("--by", "ada", "--action", "SaveFlow", "--subject", "calm", "--since", "1h")
    assert [each["subject"] for each in shell.json("admin", "audit", *filters)] == ["calm"]


def test_a_run_is_started_from_a_form_made_of_its_input_schema(api, visitor):
    api.save(chain("order", start=trigger(input_schema=ORDER), done=end("{{ input }}")))
    form = visitor.get("/flows/order")
    assert '<option value="2" selected>' in form.text

    wrong = visitor.post("/flows/order", **hidden_fields(form), field0="0,5", field1="long")
    assert "No run was started. Amount : This must be at least 1. note :" in words_of(wrong.text)
    assert ('value="0,5"' in wrong.text, list(api.list_runs())) == (True, [])

    visitor.post("/flows/order", **hidden_fields(wrong), field0="12,50", field2="1")
    [run] = api.list_runs()
    assert api.wait(run).output_json == '{"amount":12.5,"size":1}'

    as_json = visitor.get("/flows/order" + link_to(form, "Type it as JSON"))
    typed = json.dumps({"amount": 3, "extra": True})
    assert visitor.post("/flows/order", **hidden_fields(as_json), input=typed).status == 303


def test_a_flow_that_only_other_flows_may_start_has_no_form(api, visitor):
    api.save(chain("child", start=trigger(subflow_only=True)))
    assert "Start a run" not in visitor.get("/flows/child").text


def test_a_backfill_is_counted_first_and_starts_each_tick_once(api, visitor):
    api.save(chain("yearly", start=trigger(cron="0 0 1 1 *", overlap="OVERLAP_ALLOW")))
    path = "/flows/yearly/schedule"
    # In Tokyo that end is an hour short of 2023's tick.
    counted = visitor.get(f"{path}?first=2020-01-01T00:00&last=2023-01-01T08:00&zone=Asia/Tokyo")
    assert ("Start the runs (3)" in counted.text, rows_of(counted)) == (True, [])
    fields = hidden_fields(counted)
    for started in (3, 0):
        after = visitor.follow(visitor.post(path, **fields))
        assert f"Runs started by this backfill: {started}" in after.text
        assert [row[0][:4] for row in rows_of(after)] == ["2022", "2021", "2020"]

    refused = visitor.get(f"{path}?first=2024-01-01T00:00&last=2020-01-01T00:00")
    assert (refused.status, 'value="2024-01-01T00:00"' in refused.text) == (400, True)
    assert "Paused by ada" in visitor.follow(visitor.submit("/flows/yearly/pause?schedule")).text
