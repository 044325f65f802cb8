"""The commands of agents that call in, taken and finished call by call."""

import json
import time

import pytest

from ripresa.names import word
from ripresa.v1.admin_service_pb2 import ListTokensRequest
from ripresa.v1.command_service_pb2 import Command
from ripresa.v1.run_service_pb2 import MoveRunRequest
from tests.support.agent import Agent
from tests.support.calling_in import ByHand, agent_token
from tests.support.client import reason, refused, state
from tests.support.flows import act, call, chain, end, graph, listen, output, parallel
from tests.support.rig import Rig
from tests.support.waiting import until

RETRY = {"attempts": 2, "backoff": "1ms"}
# How statements look on their way to the database.
DROP, FINISH = b'"dropped_commands":[', b'"answer":['
TAKE = (4).to_bytes(4) + (1 << 20).to_bytes(4)  # The most bytes to hand out, after its length.


def flow(**fields):
    return graph(
        "start>do do>done do.error>failed",
        do=act(arguments={"n": "{{ input.n | default(0) }}"}, **fields),
        done=end("{{ steps.do }}"),
        failed=end("{{ steps.do.error.reason }} {{ steps.do.error.outcome }}"),
    )


@pytest.fixture
def agent(shared, client):
    return ByHand(shared, agent_token(client))


@pytest.fixture(scope="module")
def hasty(postgres, tmp_path_factory):
    """Two engines, whose leases last two seconds."""
    with Rig(postgres.url, tmp_path_factory.mktemp("hasty"), forks=True) as rig:
        rig.up(claim_seconds=2)
        rig.engine()
        yield rig


@pytest.fixture(scope="module")
def troubled(postgres, tmp_path_factory):
    """An engine whose leases last two seconds, and the proxy between it and the database."""
    with Rig(postgres.url, tmp_path_factory.mktemp("troubled"), forks=True) as rig:
        proxy, _ = rig.proxied(claim_seconds=2)
        rig.worker()
        yield rig, proxy


def test_a_run_parks_until_an_agent_has_done_its_command(client, agent):
    run = client.run(flow(timeout="3d"), {"n": 7})
    assert (state(run), word(run.waiting, "kind")) == ("waiting", "command")
    shown = client.get(run).waiting.command
    assert (shown.connection, word(shown, "state")) == ("agent", "no_agent")
    assert client.steps(run.id)[-1].message == "Waiting for an agent."

    [command] = agent.take(limit=5)
    assert (command.name, json.loads(command.arguments_json)) == ("work", {"n": 7})
    assert (command.idempotency_key, command.timeout.seconds) == (f"{run.id}:1", 3 * 86_400)
    assert agent.take(wait=0) == []
    assert agent.renew(command, {"percent": 40})
    assert agent.renew(command)
    shown = client.get(run).waiting.command
    assert (word(shown, "state"), json.loads(shown.progress_json)) == ("taken", {"percent": 40})

    assert agent.finish(command, '{"url": "x"}')
    assert output(client.wait(run)) == {"url": "x"}
    assert not agent.renew(command)


def test_a_run_stays_for_an_agent_that_is_waiting(shared, client, agent, aside):
    agent.take(wait=0)
    working = aside(lambda: [agent.finish(*agent.take(), str(n)) for n in range(2)])
    run = client.wait(client.run(chain(a=act(), b=act(), done=end("{{ [steps.a, steps.b] }}"))))
    assert (output(run), working.result()) == ([0, 1], [True, True])
    assert shared.sql("SELECT id FROM ripresa.commands WHERE run_id = %s", run.id) == []


def test_commands_go_out_oldest_first_and_bounded_by_bytes(client, agent):
    large = chain(do=act(arguments={"n": "{{ input.n }}", "text": "{{ input.text }}"}))
    for n, size in enumerate([1, 1, 600_000, 600_000]):
        client.run(large, {"n": n, "text": "x" * size})
    batches = [agent.take(limit) for limit in (1, 9, 9)]
    numbers = [[json.loads(each.arguments_json)["n"] for each in batch] for batch in batches]
    assert numbers == [[0], [1, 2], [3]]


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ([{"message": "no"}], "agent_error unknown"),
        ([{"code": "NOT_FOUND"}], "agent_error not_happened"),
        ([{"code": "UNAVAILABLE"}, {"text": "1"}], 1),
        ([{"code": "UNAVAILABLE"}, {"code": "NOT_FOUND"}], "agent_error unknown"),
        ([{"text": "not json"}], "payload_invalid happened"),
        ([{"text": f'"{"x" * 2**21}"'}], "payload_too_large happened"),
    ],
)
def test_an_answer_says_what_became_of_the_work(client, agent, answers, expected):
    run, keys = client.run(flow(retry=RETRY)), set()
    for answer in answers:
        [command] = agent.take()
        keys.add(command.idempotency_key)
        assert agent.finish(command, **answer)
    assert (output(client.wait(run)), len(keys)) == (expected, 1)


def test_the_timeout_counts_from_the_hand_out(client, agent):
    waiting, probe = client.run(flow(timeout="0.2s")), client.run(chain(go=listen(deadline="0.5s")))
    client.wait(probe)
    assert state(client.get(waiting)) == "waiting"
    [command] = agent.take()
    assert output(client.wait(waiting)) == "effect_timeout unknown"
    assert not agent.finish(command)


def test_an_operators_retry_sends_the_same_key(client, agent):
    run = client.run(chain(do=act()))
    [first] = agent.take()
    agent.finish(first, message="out of ink")
    assert "outcome unknown: work on agent answered UNKNOWN: out of ink" in (
        client.wait(run).failure.message
    )
    client.retry(run)
    [second] = agent.take()
    assert (second.idempotency_key, agent.finish(second)) == (first.idempotency_key, True)
    assert state(client.wait(run)) == "succeeded"


def test_a_cancel_withdraws_a_command_or_tells_its_agent(client, agent):
    client.save(chain("child", do=act()))
    taken, queued = client.run(chain(sub=call("child"))), client.run(flow())
    [command] = agent.take()
    client.cancel(taken)
    client.cancel(queued)
    assert (agent.renew(command), agent.take(wait=0)) == (False, [])


def test_branches_have_their_commands_out_at_once_and_a_loser_is_stopped(client, agent):
    race = graph(
        "start>race race.branch>a race.branch>b race.branch>c race.done>done",
        race=parallel(need=1),
        **{id: act(id) for id in "abc"},
        done=end("{{ steps.race.finished }}"),
    )
    run = client.run(race)
    assert [word(each.command, "state") for each in client.get(run).waits] == ["no_agent"] * 3
    winner, loser = agent.take(limit=2)
    agent.finish(winner)
    assert output(client.wait(run)) == [winner.name]
    assert (agent.renew(loser), agent.take(wait=0)) == (False, [])
    in_doubt = [step.node_id for step in client.steps(run.id) if step.reason]
    assert in_doubt == [loser.name]


def test_a_failure_lets_the_other_commands_settle_and_a_retry_repeats_none(client, agent):
    fork = graph(
        "start>fork fork.branch>a fork.branch>b fork.branch>c",
        fork=parallel(),
        **{id: act(id, at_most_once=True) for id in "abc"},
    )
    run = client.run(fork)
    failing, slow = agent.take(limit=2)
    agent.finish(failing, code="NOT_FOUND")
    until(lambda: not agent.renew(slow))
    assert (state(client.get(run)) != "failed", agent.take(wait=0)) == (True, [])
    assert agent.finish(slow)
    assert reason(client.wait(run)) == "agent_error"

    client.retry(run)
    again = agent.take() + agent.take()
    assert {each.name for each in again} == set("abc") - {slow.name}
    assert all(map(agent.finish, again))
    assert state(client.wait(run)) == "succeeded"


def test_a_cancel_waits_to_hear_of_a_command_and_then_undoes_it(client, agent):
    undo = {"undo": act("unbook", arguments={"id": "{{ steps.book.id }}"})}
    run = client.run(chain(book=act("book") | undo, go=listen()))
    [booking] = agent.take()
    assert client.cancel(run).undoing
    until(lambda: not agent.renew(booking))
    assert agent.finish(booking, '{"id": 5}')
    [unbooking] = agent.take()
    assert (unbooking.name, json.loads(unbooking.arguments_json)) == ("unbook", {"id": 5})
    assert agent.renew(unbooking)
    agent.finish(unbooking)
    assert state(client.wait(run)) == "cancelled"


def test_a_command_that_was_never_handed_out_is_not_undone(client, agent):
    run = client.run(chain(book=act("book") | {"undo": act("unbook")}))
    client.cancel(run)
    assert (state(client.wait(run)), agent.take(wait=0)) == ("cancelled", [])


def test_a_move_keeps_a_command_unless_its_request_has_changed(client, agent):
    client.save(chain(do=act("old")))
    run = client.run("flow")
    client.save(chain(do=act("new")))
    assert client.runs.MoveRun(MoveRunRequest(run_id=run.id)).run.version == 1
    assert client.runs.MoveRun(MoveRunRequest(run_id=run.id, fresh_key=True)).run.version == 2
    assert [each.name for each in agent.take(limit=2)] == ["new"]


def test_a_retry_learns_what_became_of_the_command_of_a_child_that_was_stopped(client, agent):
    client.save(chain("child", do=act("inner", at_most_once=True)))
    fork = graph(
        "start>fork fork.branch>a fork.branch>sub", fork=parallel(), a=act(), sub=call("child")
    )
    run = client.run(fork)
    until(lambda: [each.waiting.node_id for each in client.list_runs(flow="child")] == ["do"])
    agent.finish(*agent.take(), code="NOT_FOUND")
    assert (reason(client.wait(run)), agent.take(wait=0)) == ("agent_error", [])
    client.retry(run)
    again = agent.take() + agent.take()
    assert all(map(agent.finish, again))
    assert state(client.wait(run)) == "succeeded"


def test_queued_commands_follow_their_connection(client, agent):
    dialled, run = Agent(), client.run(flow(at_most_once=True), {"n": 2})
    client.save(flow(timeout="1h"))
    client.manage("SaveConnection", name="agent", origin=dialled.origin)
    assert output(client.wait(run)) == {"n": 2}
    assert output(client.run("flow")) == "value_out_of_range not_happened"
    with refused("INVALID_ARGUMENT", "value_out_of_range") as refusal:
        client.save(flow(timeout="2h"))
    assert "have its agents call in" in refusal.message
    dialled.close()


def test_a_sensitive_node_shows_no_progress(client, agent):
    run = client.run(flow(sensitive=True))
    assert agent.renew(*agent.take(), {"card": "4242"})
    assert client.get(run).waiting.command.progress_json == ""


def test_a_token_opens_only_its_own_connections_commands(shared, client, agent):
    run, token = client.run(flow()), agent_token(client, "other")
    other = ByHand(shared, token)
    namesake = ByHand(shared, agent_token(shared.client(organisation=f"not-{run.id}")))
    assert other.take(wait=0) == namesake.take(wait=0) == []
    [command] = agent.take()
    for stranger in (other, namesake):
        assert (stranger.renew(command), stranger.finish(command)) == (False, False)
    with refused("PERMISSION_DENIED", "permission_denied"):
        shared.client(token=token).get(run)

    listed = client.admin.ListTokens(ListTokensRequest()).tokens
    assert [each.agent for each in listed] == ["other", "agent", ""]
    assert client.manage("RevokeToken", token_id=listed[0].id).token.HasField("revoke_time")
    assert agent.finish(command)


def test_a_poll_that_outlives_its_token_uses_up_no_command(shared, client, agent, aside):
    polling = aside(agent.take)
    time.sleep(0.6)  # For as long as a token is trusted.
    client.manage("RevokeToken", token_id=client.admin.ListTokens(ListTokensRequest()).tokens[0].id)
    run = client.run(flow(at_most_once=True), detach=True)
    with refused("UNAUTHENTICATED", "token_invalid"):
        polling.result()
    successor = ByHand(shared, agent_token(client))
    assert successor.finish(*successor.take(wait=2), "1")
    assert output(client.wait(run)) == 1


def test_bad_requests_are_refused_by_name(client, agent):
    client.manage("SaveConnection", name="web", origin="https://example.com")
    with refused("NOT_FOUND", "connection_not_found"):
        client.manage("CreateToken", agent="web")
    with refused("INVALID_ARGUMENT", "field_conflict"):
        client.manage("CreateToken", agent="agent", member="ada")
    with refused("INVALID_ARGUMENT", "field_invalid"):
        client.manage("SaveConnection", name="x", origin="pull://host")
    with refused("INVALID_ARGUMENT", "field_invalid"):
        agent.finish(Command(lease="1"))
    client.run(flow())
    [command] = agent.take()
    with refused("INVALID_ARGUMENT", "field_invalid"):
        agent.finish(command, code="OK")
    with refused("INVALID_ARGUMENT", "payload_too_large"):
        agent.renew(command, "x" * 5_000)


def test_an_agent_may_take_from_one_engine_and_finish_at_another(hasty, organisation, aside):
    client = hasty.client(organisation=organisation)
    near, far = (ByHand(hasty, agent_token(client), engine) for engine in hasty.engines)
    for taker, finisher in [(far, near), (near, far)]:
        taking = aside(taker.take)
        run = client.run(flow(), detach=True)
        assert finisher.finish(*taking.result(), "3")
        assert output(client.wait(run)) == 3


def test_a_silent_agents_command_goes_out_again_five_times_at_most(hasty, organisation):
    client = hasty.client(organisation=organisation)
    agent, once_agent = (ByHand(hasty, agent_token(client, name)) for name in ("agent", "once"))
    kept_agent = ByHand(hasty, agent_token(client, "kept"))
    run, once = client.run(flow(retry=RETRY)), client.run(flow(server="once", at_most_once=True))
    kept = client.run(flow(server="kept"))
    [renewed], hand_outs = kept_agent.take(), agent.take()
    once_agent.take()
    while len(hand_outs) < 5:
        assert kept_agent.renew(renewed)
        hand_outs += agent.take(wait=0.2)
    assert kept_agent.finish(renewed, "1")
    assert len({each.idempotency_key for each in hand_outs}) == 1
    assert (agent.renew(hand_outs[0]), agent.finish(hand_outs[3])) == (False, False)

    assert output(client.wait(run)) == "connection_failed unknown"
    assert output(client.wait(once)) == "effect_outcome_unknown unknown"
    assert output(client.wait(kept)) == 1
    assert agent.take(wait=0) == once_agent.take(wait=0) == []


def test_a_run_that_stays_takes_a_result_only_under_the_right_lease(shared, client, agent):
    stranger = ByHand(shared, agent_token(client, "other"))
    agent.take(wait=0)
    run = client.run(flow(), detach=True)
    [command] = agent.take()
    assert not stranger.finish(command, "1")
    assert not agent.finish(Command(lease=command.lease.removesuffix(":1") + ":2"), "2")
    assert agent.finish(command, "3")
    assert output(client.wait(run)) == 3


def test_a_result_is_stored_before_it_is_acknowledged_even_if_its_run_cannot_commit(
    troubled, organisation
):
    rig, proxy = troubled
    agent = ByHand(rig, agent_token(client := rig.client(organisation=organisation)))
    agent.take(wait=0)
    commit = proxy.hold(DROP)
    run = client.run(flow(), detach=True)
    assert agent.finish(*agent.take(), "3")
    commit.caught()
    stored = rig.sql("SELECT state, answer FROM ripresa.commands WHERE run_id = %s", run.id)
    assert stored == [("succeeded", b"3")]
    commit.release()
    assert output(client.wait(run)) == 3


def test_no_lease_lapses_that_ran_out_while_the_database_stood_still(rig):
    proxy, client = rig.proxied(claim_seconds=2)
    agent = ByHand(rig, agent_token(client))
    client.run(flow(at_most_once=True), detach=True)
    [command] = agent.take()
    # An engine that has just started lets no lease lapse anyway.
    for _ in range(5):
        time.sleep(0.5)
        assert agent.renew(command)
    (lapse := proxy.hold(b"pull://")).caught()
    until(lambda: rig.sql("SELECT id FROM ripresa.commands WHERE lease_until < now()"))
    lapse.release()
    assert agent.finish(command, "3")


def test_no_lease_lapses_while_the_database_can_be_read_but_commits_nothing(rig):
    client = rig.client(rig.engine(claim_seconds=1))
    agent = ByHand(rig, agent_token(client))
    time.sleep(1)  # An engine that has just started lets no lease lapse anyway.
    client.run(flow(at_most_once=True), detach=True)
    [command] = agent.take()
    try:
        rig.sql("ALTER SYSTEM SET synchronous_standby_names = 'absent'")
        rig.sql("SELECT pg_reload_conf()")
        until(
            lambda: rig.sql(
                "SELECT 1 FROM ripresa.commands WHERE lease_until < now() - '0.3s'::interval"
            )
        )
    finally:
        rig.sql("ALTER SYSTEM RESET synchronous_standby_names")
        rig.sql("SELECT pg_reload_conf()")
    assert agent.finish(command, "3")


def test_a_hand_out_that_its_engine_never_heard_of_does_not_count(troubled, organisation):
    rig, proxy = troubled
    agent = ByHand(rig, agent_token(client := rig.client(organisation=organisation)))
    run = client.run(flow(at_most_once=True))
    lost = proxy.strand(TAKE)
    [first] = agent.take()
    lost.caught()
    # The statement that was cut off still arrives, and takes the next command for nobody.
    behind = client.run(flow(at_most_once=True))
    lost.release()
    [second] = agent.take(wait=2)
    assert (agent.finish(first, "1"), agent.finish(second, "2")) == (True, True)
    assert (second.lease[-2:], [output(client.wait(each)) for each in (run, behind)]) == (
        ":1",
        [1, 2],
    )


def test_a_result_that_a_slow_commit_holds_is_not_reported_as_refused(
    troubled, organisation, aside
):
    rig, proxy = troubled
    agent = ByHand(rig, agent_token(client := rig.client(organisation=organisation)))
    agent.take(wait=0)
    commit, finish = proxy.hold(DROP), proxy.hold(FINISH)
    run = client.run(flow(), detach=True)
    finishing = aside(agent.finish, *agent.take(), "3")
    finish.caught()
    commit.release()
    assert output(client.wait(run)) == 3
    finish.release()
    assert finishing.result()


def test_the_time_that_a_take_waits_for_a_lock_is_not_the_agents(shared, client, agent, aside):
    client.manage("SaveConnection", name="agent", origin="pull://", concurrency=1)
    run = client.run(flow(timeout="1h"))
    with shared.connect() as other:
        other.execute("SELECT ripresa.room_for_commands(c) FROM ripresa.connections c")
        taking = aside(agent.take)
        until(lambda: shared.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        [(released,)] = other.execute("SELECT clock_timestamp()")
    assert len(taking.result()) == 1
    [(began,)] = shared.sql(
        "SELECT deadline - timeout FROM ripresa.commands WHERE run_id = %s", run.id
    )
    assert began > released


def test_a_renewal_does_not_wait_for_the_note_that_its_agent_is_there(hasty, organisation, aside):
    client = hasty.client(organisation=organisation)
    near, far = (ByHand(hasty, agent_token(client), engine) for engine in hasty.engines)
    client.run(flow())
    [command] = near.take()
    with hasty.connect() as other:
        other.execute("SELECT FROM ripresa.agents FOR UPDATE")
        assert aside(far.renew, command).result(timeout=5)
