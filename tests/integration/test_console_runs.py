"""What a run's page says, and what its buttons say they did."""

import json
import re
import threading
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.calling_in import ByHand, agent_token
from tests.support.client import state
from tests.support.flows import act, ask, assign, call, chain, delay, listen, log, post, trigger
from tests.support.mock import HANG_UP, Answer
from tests.support.site import Visitor, hidden_fields, link_to, marks_of, words_of
from tests.support.waiting import until


def test_a_start_under_a_key_in_use_says_so_and_keeps_the_input(api, visitor):
    api.save(chain("order", start=trigger(key="{{ input.id }}"), hear=listen()))
    holder, typed = api.run("order", {"id": 7}), '{"id": 7, "note": "mine"}'
    for _ in range(2):
        answer = visitor.submit("/flows/order", input=typed, request_id="a")
        assert "No run was started" in answer.text
        assert typed in words_of(answer.text)
        assert link_to(answer, "Open that run") == f"/runs/{holder.id}"


def test_a_form_sent_again_says_once_that_it_started_nothing_new(api, visitor):
    api.save(chain("order"))
    pages = [visitor.follow(visitor.submit("/flows/order", request_id="a")) for _ in range(2)]
    pages.append(visitor.get(f"/runs/{api.list_runs()[0].id}"))
    assert ["No second run" in page.text for page in pages] == [False, True, False]


def test_a_retry_after_someone_else_s_says_that_it_did_nothing(api, visitor, mock):
    server = mock.endpoint(Answer(status=400))
    run = api.run(chain(send=post(server.url)))
    path = f"/runs/{run.id}"
    fields = hidden_fields(visitor.get(path))
    api.wait(api.retry(run))
    page = visitor.follow(visitor.post(f"{path}/retry", **fields))
    assert ("This click retried nothing" in page.text, len(server.calls)) == (True, 2)
    page = visitor.follow(visitor.post(f"{path}/retry", **hidden_fields(page)))
    assert "The run was retried." in page.text
    server.called(3)


def test_a_retry_that_the_engine_refuses_says_why_on_the_run_s_page(api, visitor, mock):
    server = mock.endpoint(Answer(status=400))
    flow = chain(start=trigger(key="k"), hear=listen(), send=post(server.url))
    api.signal(run := api.run(flow))
    api.wait(run)
    api.run(flow)
    answer = visitor.post(f"/runs/{run.id}/retry", **hidden_fields(visitor.get(f"/runs/{run.id}")))
    assert (answer.status, "has the key" in answer.text, 'id="live"' in answer.text) == (
        409,
        True,
        True,
    )


def test_a_cancel_after_the_end_says_that_it_did_nothing(api, visitor):
    page = visitor.follow(visitor.submit(f"/runs/{api.run(chain()).id}/cancel"))
    assert "This click cancelled nothing" in page.text


def test_no_retry_is_offered_where_none_can_help(api, visitor, mock):
    api.save(chain("divide", keep=assign(x="{{ 1 / (run.id | length * 0) }}")))
    api.save(chain("send", send=post(mock.endpoint(Answer(status=400)).url)))
    api.decide(rejected := api.run(chain(q=ask())), "reject")
    once = post(mock.endpoint(HANG_UP).url, at_most_once=True)
    for run, says in [
        (rejected, "would fail in the same way"),
        (api.run("divide"), "would fail in the same way"),
        (api.run(chain(child=call("divide"))), "would fail in the same way"),
        (api.run(chain(send=once)), "Find out whether it happened"),
        (api.run(chain(child=call("send"))), 'id="retry"'),
    ]:
        assert state(api.wait(run)) == "failed"
        text = visitor.get(f"/runs/{run.id}").text
        assert (says in text, 'id="retry"' in text) == (True, says == 'id="retry"'), run


def test_steps_and_graph_use_one_name_and_the_page_one_kind_of_time(api, visitor):
    label = "Wait for the warehouse to confirm"
    run = api.run(chain(note=log("At 2030-01-01T00:00:00Z"), n7=delay("1h") | {"label": label}))
    steps, graph = visitor.get(f"/runs/{run.id}").text.split('id="graph"')
    assert f"Waiting at {label}." in steps
    assert f"{label} n7" in words_of(steps)
    assert label in words_of(re.sub("<title>.*?</title>", "", graph))
    assert "Waiting until <time" in steps
    assert re.findall(r"\d{4}-\S+Z", words_of(steps)) == ["2030-01-01T00:00:00Z"]


def test_a_run_that_nothing_wakes_is_late_and_a_start_in_an_outage_is_kept(rig, mock):
    client = rig.client(rig.engine(inline_delay_seconds=0.05, claim_seconds=2))
    visitor = Visitor(rig.console(), client.token)
    client.save(chain("nap", nap=delay(0.1)))
    late, healthy = client.run("nap"), client.run(chain(nap=delay("1h")))
    server = mock.endpoint(Answer(gate=(gate := threading.Event())))
    orphan = client.run(chain(send=post(server.url)), detach=True)
    server.called()

    fields = hidden_fields(visitor.get("/flows/nap")) | {"input": '"mine"'}
    rig.engines[0].kill()
    gate.set()
    down = visitor.post("/flows/nap", **fields)
    assert (down.status, "not known whether" in down.text) == (503, True)
    rig.engines[0].restart()
    until(lambda: visitor.get("/flows").status == 200)
    form = visitor.post("/flows/nap", **hidden_fields(down))
    assert '"mine"' in words_of(form.text)
    assert hidden_fields(form)["request_id"] == fields["request_id"]

    def page(path):
        return words_of(visitor.get(path).text)

    # Its engine died with it in hand, and so it is stored as running.
    until(lambda: "Late by" in page(f"/runs/{orphan.id}"), pause=0.5)
    assert re.search(r"Late by \d+s\. .*no worker is running", page(f"/runs/{late.id}"))
    assert (page("/runs").count("Late by"), "Late" in page(f"/runs/{healthy.id}")) == (2, False)


def test_an_update_holds_only_what_changed(api, visitor):
    notes = {f"n{n}": log() for n in range(40)}
    run = api.run(chain(**notes, first=listen(), second=listen()))
    lines, sizes = [], []
    for data in visitor.events(f"/runs/{run.id}/changes"):
        if patch := json.loads(data):
            pieces = ([each] if isinstance(each, str) else lines[slice(*each)] for each in patch)
            lines = [line for piece in pieces for line in piece]
            sizes.append(len(data))
        if len(sizes) == 1 and patch:
            api.signal(run)
        if "Waiting at second" in "".join(lines):
            break
    assert "\n".join(lines) in visitor.get(f"/runs/{run.id}").text
    assert max(sizes[1:]) < sizes[0] / 5


@pytest.mark.parametrize(("what", "status"), [("run", 404), ("token", 303)])
def test_a_stream_ends_with_its_run_or_its_token_and_the_next_tells_why(site, api, what, status):
    run, token = api.run(chain(hear=listen())), api.manage("CreateToken", member="ada")
    visitor, path = Visitor(site.url, token.secret), f"/runs/{run.id}/changes"
    next(events := visitor.events(path))
    api.delete(run) if what == "run" else api.manage("RevokeToken", token_id=token.token.id)
    assert set(events) <= {b"null\n"}
    assert visitor.get(path).status == status


def test_a_command_says_that_no_agent_is_there_and_then_how_far_one_is(site, api, visitor):
    agent = ByHand(site.rig, agent_token(api))
    path = f"/runs/{api.run(chain(do=act())).id}"
    assert "No agent is connected to agent." in visitor.get(path).text
    [command] = agent.take()
    agent.renew(command, {"at": "<b>40%"})
    said = words_of(visitor.get(path).text)
    assert ("No agent" in said, "<b>40%" in said) == (False, True)


def test_a_queued_run_says_what_it_waits_behind(api, visitor):
    api.save(chain(start=trigger(concurrency=[{"limit": 1, "key": "{{ input }}"}]), hear=listen()))
    holder = api.when(api.run("flow", "acme"), lambda now: now.waiting.node_id == "hear")
    _, last = (api.run("flow", "acme") for _ in range(2))
    page = visitor.get(f"/runs/{last.id}")
    assert "Key: acme . Places: 1. Runs ahead of it: 1." in words_of(page.text)
    assert link_to(page, holder.id[-8:]) == f"/runs/{holder.id}"
    assert marks_of(page) == {"start": "here", "hear": "unvisited"}


def test_a_run_that_starts_later_says_when(api, visitor):
    later = datetime.now(UTC) + timedelta(days=2)
    text = visitor.get(f"/runs/{api.run(chain(), start_time=later).id}").text
    assert f"{later:%Y-%m-%d %H:%M}" in re.search('(?s)id="waiting".*?</p>', text)[0]
