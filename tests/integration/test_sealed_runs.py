"""What a run keeps of a sensitive node is encrypted in the database."""

from engine_service.store.vault import new_key
from tests.support.client import refused, state
from tests.support.flows import assign, call, chain, end, listen, output, post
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
