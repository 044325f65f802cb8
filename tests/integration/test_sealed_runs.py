"""What a run keeps of a sensitive node is encrypted in the database."""

import json

import pytest

from engine_service.store.vault import new_key
from ripresa.v1.command_service_pb2 import Command
from tests.support.calling_in import ByHand, agent_token
from tests.support.client import reason, refused, state
from tests.support.flows import act, assign, call, chain, end, graph, listen, output, post
from tests.support.mock import Answer
from tests.support.shell import Shell
from tests.support.waiting import until

SECRET = "hunter2"
# Large enough for rows of its own.
LARGE = SECRET * 10_000


def stored(rig, run):
    """All the bytes of its continuation and its parts."""
    rows = rig.sql(
        "SELECT continuation FROM ripresa.waits WHERE run_id = %s UNION ALL"
        " SELECT continuation FROM ripresa.runs WHERE id = %s AND continuation IS NOT NULL"
        " UNION ALL SELECT data FROM ripresa.parts WHERE run_id = %s",
        *[run.id] * 3,
    )
    assert rows
    return b"".join(data for (data,) in rows)


def is_readable(rig, run):
    return SECRET.encode() in stored(rig, run)


def keeping(mock, sensitive=True, **rest):
    """Fetches a small secret and a large one, copies the first, and uses them after a signal."""
    vault = mock.endpoint(Answer(body={"small": SECRET, "large": LARGE}))
    return chain(
        fetch=post(vault.url, sensitive=sensitive),
        copy=assign(small="{{ steps.fetch.body.small }}"),
        go=listen(),
        **rest,
        done=end("{{ [vars.small, steps.fetch.body.large | length] }}"),
    )


def test_an_output_that_is_read_later_is_sealed_with_its_copies(shared, client, mock):
    plain, run = (client.run(keeping(mock, sensitive)) for sensitive in (False, True))
    assert (is_readable(shared, plain), is_readable(shared, run)) == (True, False)
    assert len(stored(shared, run)) > len(LARGE)
    assert client.steps(run.id)[-1].node_id == "go"
    shown = client.get(run, include_continuation=True).continuation
    assert [each.name for each in (*shown.outputs, *shown.variables)] == ["fetch", "small"]
    client.signal(run)
    assert output(client.wait(run)) == [SECRET, len(LARGE)]


def test_a_run_stays_sealed_through_a_failure_a_move_and_a_retry(shared, client, mock):
    flaky = mock.endpoint(Answer(400), Answer())
    client.save(flow := keeping(mock, use=post(flaky.url)))
    client.signal(run := client.run("flow"))
    assert (state(client.wait(run)), is_readable(shared, run)) == ("failed", False)
    flow.nodes[1].http.sensitive = False
    client.save(flow)
    client.move(run)
    assert (client.get(run).version, is_readable(shared, run)) == (2, False)
    client.retry(run)
    assert output(client.wait(run)) == [SECRET, len(LARGE)]


def booking(mock, release):
    book = post(mock.endpoint().url, sensitive=True)
    return book | {"undo": post(release.url, body="{{ 'hunter' ~ 2 }}")}


def test_an_undo_stays_sealed_when_a_child_hands_it_over(shared, client, mock):
    client.save(chain("child", book=booking(mock, release := mock.endpoint())))
    run = client.run(chain(sub=call("child"), go=listen()))
    [child] = shared.sql("SELECT id FROM ripresa.runs WHERE parent_run_id = %s", run.id)
    assert (is_readable(shared, run), is_readable(shared, child)) == (False, False)
    client.cancel(run)
    assert release.called().body == SECRET.encode()


def test_runs_outlast_a_first_key_a_wrong_key_and_a_rotation(rig, mock, tmp_path):
    old, new = new_key(), new_key()
    keyless, before, after = (rig.client(rig.engine(secret_keys=keys)) for keys in ("", old, new))
    unsealed, parked, cancelled = (each.run(keeping(mock)) for each in (keyless, before, before))
    assert is_readable(rig, unsealed)
    assert "stored unencrypted" in rig.engines[0].log.read_text()
    before.cancel(cancelled)
    # This one is not sealed itself, but is about to be handed undos that are.
    before.save(chain("child", book=booking(mock, mock.endpoint()), go=listen()))
    parent = before.run(chain(sub=call("child")))
    before.signal(child := before.list_runs(parent_run_id=parent.id)[0])
    assert before.resume(child) == ["ended"]

    rig.worker(rig.engines[2])
    for run in (unsealed, parked):
        after.signal(run)
    assert output(after.wait(unsealed)) == [SECRET, len(LARGE)]
    for run in (parked, parent):
        until(lambda run=run: "RIPRESA_SECRET_KEYS" in after.get(run).waiting.last_error)
        assert rig.row(run).attempts == 0
    assert [step.node_id for step in after.steps(parked.id)] == ["start", "fetch", "copy"]
    with refused("FAILED_PRECONDITION", "secret_key_missing"):
        after.get(cancelled, include_continuation=True)

    told = Shell(tmp_path, database_url=rig.url, secret_keys=f"{new},{old}")("admin", "rotate-key")
    assert "runs: 3" in told
    assert not is_readable(rig, cancelled)
    shown = after.get(cancelled, include_continuation=True).continuation
    assert [each.value_json for each in shown.variables] == [f'"{SECRET}"']
    assert output(after.wait(parked)) == [SECRET, len(LARGE)]
    assert state(after.wait(parent)) == "succeeded"


def stored_command(rig, run):
    """Whether the secret can be read in its arguments, and in its answer."""
    [row] = rig.sql("SELECT arguments, answer FROM ripresa.commands WHERE run_id = %s", run.id)
    return [SECRET.encode() in data for data in row]


def telling(**fields):
    return act(arguments={"word": "{{ 'hunter' ~ 2 }}"}, **fields)


def test_a_command_is_sealed_if_its_node_is_sensitive_or_its_run_is_sealed(rig, mock):
    client = rig.client(rig.engine())
    taker, finisher = (ByHand(rig, agent_token(client), each) for each in (rig.engine(), None))
    done = end("{{ steps.do }}")
    copying = chain(
        fetch=post(mock.endpoint(Answer(body={"word": SECRET})).url, sensitive=True),
        do=act(arguments={"word": "{{ steps.fetch.body.word }}"}),
        done=done,
    )
    plain, sensitive = (chain(do=telling(sensitive=each), done=done) for each in (False, True))
    for flow, is_clear in [(plain, True), (sensitive, False), (copying, False)]:
        run = client.run(flow)
        [command] = taker.take()
        assert json.loads(command.arguments_json) == {"word": SECRET}
        if not is_clear:
            assert not finisher.finish(Command(lease=command.lease.removesuffix(":sealed")), "1")
        assert finisher.finish(command, f'"{SECRET}"')
        assert stored_command(rig, run) == [is_clear, is_clear]
        assert client.resume(run) == ["ended"]
        assert output(client.get(run)) == SECRET


@pytest.mark.parametrize("sensitive", [False, True])
def test_an_answer_that_looks_sealed_is_only_a_bad_answer(shared, client, sensitive):
    agent, run = ByHand(shared, agent_token(client)), client.run(chain(do=act(sensitive=sensitive)))
    assert agent.finish(*agent.take(), "\0" + "x" * 40)
    assert reason(client.wait(run)) == "payload_invalid"


def test_a_sealed_command_outlasts_a_move_and_a_retry(shared, client):
    agent = ByHand(shared, agent_token(client))
    client.save(chain(do=telling(sensitive=True)))
    run = client.run("flow")
    client.save(chain(do=telling(sensitive=True), done=end("moved")))
    client.move(run)
    [first] = agent.take()
    assert agent.finish(first, code="NOT_FOUND")
    assert reason(client.wait(run)) == "agent_error"
    client.retry(run)
    [second] = agent.take()
    assert (second.arguments_json, agent.finish(second)) == (first.arguments_json, True)
    assert output(client.wait(run)) == "moved"


def test_commands_wait_for_their_key_and_outlast_a_rotation(rig, tmp_path):
    old, new = new_key(), new_key()
    engines = [rig.engine(secret_keys=keys) for keys in (old, "", new)]
    client, token = rig.client(), agent_token(rig.client())
    before, keyless, after = (ByHand(rig, token, each) for each in engines)
    # Nothing reads the output, so only the command is sealed, and any engine can load the run.
    flow = graph(
        "start>do do>done do.error>failed",
        do=telling(sensitive=True, at_most_once=True),
        done=end("done"),
        failed=end("failed"),
    )
    answered, out, queued = runs = [client.run(flow) for _ in range(3)]
    first, second = before.take(limit=2)
    assert before.finish(first)
    for agent, engine in zip((keyless, after), engines[1:], strict=True):
        behind = client.run(chain(do=act()))
        assert [each.run_id for each in agent.take(limit=9)] == [behind.id]
        assert "can decrypt a command of agent" in engine.log.read_text()
        with refused("FAILED_PRECONDITION", "secret_key_missing"):
            agent.finish(second)
    rig.worker(engines[2])
    until(lambda: "RIPRESA_SECRET_KEYS" in client.get(answered).waiting.last_error)
    assert rig.row(answered).attempts == 0

    told = Shell(tmp_path, database_url=rig.url, secret_keys=f"{new},{old}")("admin", "rotate-key")
    assert "runs: 3" in told
    [third] = after.take()
    assert (third.run_id, third.arguments_json) == (queued.id, first.arguments_json)
    assert (second.run_id, after.finish(second), after.finish(third)) == (out.id, True, True)
    assert [output(client.wait(run)) for run in runs] == ["done"] * 3
