"""`ripresa apply`, and the other commands that take many files."""

import json
import shutil
import sys
from datetime import UTC, datetime, timedelta

import pytest

import ripresa
from ripresa_cli.applying import changes
from ripresa_cli.applying.diff import diff
from ripresa_cli.main import main
from tests.support.shell import ROOT, Shell


def flow(name, *nodes, trigger=None):
    """Its nodes follow one another. One that is text calls the flow of that name."""
    kinds = [{"subflow": {"flow": node}} if isinstance(node, str) else node for node in nodes]
    kinds = [{"trigger": trigger or {}}, *kinds]
    return {
        "name": name,
        "nodes": [{"id": f"n{n}", **kind} for n, kind in enumerate(kinds)],
        "wires": [{"source": f"n{n}", "target": f"n{n + 1}"} for n in range(len(nodes))],
    }


def log(message):
    return {"log": {"message": message}}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "flows").mkdir()
    return tmp_path / "flows"


@pytest.fixture
def write(folder):
    def write(*flows):
        for each in flows:
            text = ripresa.dump_flow(ripresa.load_flow(each))
            (folder / f"{each['name']}.yaml").write_text(text)

    return write


@pytest.fixture
def command(shared, client, monkeypatch, capsys, tmp_path):
    """In this process, which is several times as quick, and lets a test step in half way."""
    monkeypatch.setenv("RIPRESA_ADDRESS", shared.engines[0].address)
    monkeypatch.setenv("RIPRESA_TOKEN", client.token)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["ripresa", *map(str, arguments)])
        with pytest.raises(SystemExit) as raised:
            main()
        printed = "".join(capsys.readouterr())
        assert raised.value.code == status, printed
        return printed

    return command


def versions(ours):
    return {each.name: each.version for each in ours.flows()}


def test_the_examples_are_applied_once_by_the_real_command(shared, client, ours, tmp_path, folder):
    for name in ("nightly.yaml", "nightly.test.yaml", "snapshot.yaml"):
        shutil.copy(ROOT / "examples" / name, folder)
    shell = Shell(tmp_path, address=shared.engines[0].address, token=client.token)
    assert shell("apply", "flows").startswith(
        "created snapshot (version 1)\ncreated nightly (version 1)\n2 created\n"
    )
    assert shell("apply", "flows", "--check").startswith("2 unchanged\n")
    assert versions(ours) == {"nightly": 1, "snapshot": 1}


def test_callees_go_first_even_when_a_call_is_turned_round(command, write, ours):
    write(flow("a", "b"), flow("b", "c"), flow("c"))
    report = json.loads(command("apply", "flows", "--json"))
    assert [each["name"] for each in report["flows"]] == ["c", "b", "a"]
    assert [each["findings"] for each in report["files"]] == [[], [], []]
    write(flow("a"), flow("b", "a"))
    assert command("apply", "flows") == (
        "updated a (version 2)\nupdated b (version 2)\n2 updated, 1 unchanged\n"
    )


@pytest.mark.parametrize(
    ("last", "says"),
    [
        ("name: z\nnodes: [{id: a, delay: 5m}]", "z.yaml:2:24: write `delay: {duration: 5m}`"),
        ("name: z", "[trigger_missing]"),
        ("", "holds one flow"),
        (json.dumps(flow("")), "needs a `name`"),
        (json.dumps(flow("a")), "a.yaml has the name `a` too"),
        (json.dumps(flow("z", {"notify": {"subject": "s", "to": "nobody"}})), "[member_not_found]"),
        (json.dumps(flow("z", "saved")), "[subflow_cycle]"),
    ],
)
def test_one_bad_file_stops_all_saves_and_deletes(command, write, folder, ours, last, says):
    ours.save_flow(flow("saved", "z"))
    write(flow("a"))
    (folder / "z.yaml").write_text(last)
    printed = command("apply", "flows", "--prune", "--yes", status=1)
    assert (says in printed, "nothing was changed" in printed) == (True, True), printed
    report = json.loads(command("apply", "flows", "--json", status=1))
    assert (report["ok"], [each["valid"] for each in report["files"]]) == (False, [True, False])
    assert versions(ours) == {"saved": 1}


def test_a_dry_run_shows_what_differs_and_changes_nothing(command, write, folder, ours):
    for each in (flow("edited", log("one"), log("two")), flow("same", log("x")), flow("old")):
        ours.save_flow(each)
    write(flow("edited", log("one"), log("2 \x1b[2J")), flow("new"))
    (folder / "same.json").write_text(json.dumps(flow("same", log("x"))))
    assert command("apply", "flows", "--dry-run", "--prune") == "".join(
        f"{line}\n"
        for line in [
            "would update edited (version 1)",
            *["@@ node n2", "  - id: n2", "    log:", "-     message: two"],
            *['+     message: "2 \\e[2J"', ""],
            *["would create new", "+ name: new", "+ nodes:", "+ - id: n0", "+   trigger: {}", ""],
            "would delete old (version 1)",
            *["- name: old", "- nodes:", "- - id: n0", "-   trigger: {}", ""],
            "1 to create, 1 to update, 1 to delete, 1 unchanged",
        ]
    )
    report = json.loads(command("apply", "flows", "--check", "--json", status=3))
    assert [(each["action"], each["done"], "diff" in each) for each in report["flows"]] == [
        *[("update", False, True), ("create", False, True), ("keep", False, False)]
    ]
    assert versions(ours) == {"edited": 1, "old": 1, "same": 1}


def test_a_diff_names_each_node_that_comes_goes_or_moves():
    before, after = (ripresa.load_flow(flow("a", *nodes)) for nodes in (["b"], []))
    assert [line for line in diff(before, after) if line[0] == "@"] == ["@@ node n1", "@@ wires"]
    after.CopyFrom(before)
    after.nodes.reverse()
    assert list(diff(before, after)) == ["@@ the nodes are listed in another order"]


@pytest.fixture
def meanwhile(monkeypatch, ours):
    """Has someone else save a flow after `apply` has looked, and before it changes anything."""

    def meanwhile(theirs):
        def plan(*arguments, real=changes.plan):
            planned = real(*arguments)
            ours.save_flow(theirs)
            return planned

        monkeypatch.setattr(changes, "plan", plan)

    return meanwhile


@pytest.mark.parametrize("name", ["edited", "new", "old"])
def test_a_version_saved_meanwhile_is_not_lost(command, write, ours, meanwhile, name):
    for each in ("edited", "old"):
        ours.save_flow(flow(each))
    write(flow("edited", log("ours")), flow("new"))
    meanwhile(theirs := flow(name, log("theirs")))
    report = json.loads(command("apply", "flows", "--prune", "--json", status=1))
    assert "[version_conflict]" in report["errors"][0]
    assert next(each["name"] for each in report["flows"] if not each["done"]) == name
    assert ours.get_flow(name).proto.graph == ripresa.load_flow(theirs)


def test_two_jobs_that_apply_the_same_both_succeed(command, write, ours, meanwhile):
    write(flow("a"))
    meanwhile(flow("a"))
    command("apply", "flows")
    assert versions(ours) == {"a": 1}


def test_only_prune_deletes_and_callers_go_first(command, write, folder, ours, tmp_path):
    write(flow("a"), flow("b"))
    (tmp_path / "linked").mkdir()
    (folder / "b.yaml").rename(tmp_path / "linked" / "b.YML")
    (folder / "more").symlink_to(tmp_path / "linked")
    (folder / "loop").symlink_to(folder)
    (folder / ".draft.yaml").write_text("{")
    ours.save_flow(flow("x"))
    ours.save_flow(flow("y", "x", trigger={"cron": "0 0 * * *"}))
    command("apply", "flows")
    assert list(versions(ours)) == ["a", "b", "x", "y"]
    assert command("apply", "flows", "--prune") == (
        "deleted y (version 1)\ndeleted x (version 1)\n2 deleted, 2 unchanged\n"
    )
    assert list(versions(ours)) == ["a", "b"]


def test_a_folder_that_is_empty_mistyped_or_partly_gone_prunes_nothing(
    command, write, folder, ours
):
    ours.save_flow(flow("precious"))
    for name, says in [("flows", "no flow in flows"), ("flws", "no folder"), ("", "no folder")]:
        assert says in command("apply", name, "--prune", "--yes", status=1)
    write(flow("other"))
    assert "is this the right folder?" in command("apply", "flows", "--prune", status=1)
    (folder / "more").symlink_to("unmounted")
    assert "more: No such file" in command("apply", "flows", "--prune", "--yes", status=1)
    assert versions(ours) == {"precious": 1}
    (folder / "more").unlink()
    command("apply", "flows", "--prune", "--yes")
    assert versions(ours) == {"other": 1}


def test_a_flow_that_a_kept_one_calls_is_never_pruned(command, write, ours):
    for each in (flow("x"), flow("b", "x"), flow("b")):
        ours.save_flow(each)
    write(flow("a", "x"), flow("b"))
    assert "`a` calls `x`" in command("apply", "flows", "--prune", "--yes", status=1)
    write(flow("a", {"subflow": {"flow": "b", "version": 1}}))
    assert "version 1 of `b` calls `x`" in command("apply", "flows", "--prune", "--yes", status=1)
    assert versions(ours) == {"b": 2, "x": 1}


def test_a_flow_that_a_template_or_an_unfinished_run_may_call_is_not_pruned(command, write, ours):
    ours.save_flow(flow("bill_eu"))
    ours.save_flow(flow("a", {"signal": {"name": "go"}}, "bill_eu"))
    write(flow("a", "bill_{{ input.region }}"))
    assert "may call `bill_eu` by its template" in command("apply", "flows", "--prune", status=1)
    write(flow("a", "ship_{{ input.region }}"))
    run = ours.run("a")
    assert f"run {run.id} of version 1" in command("apply", "flows", "--prune", status=1)
    ours.cancel(run)
    command("apply", "flows", "--prune")
    assert versions(ours) == {"a": 2}


def test_each_command_takes_its_own_from_a_glob_of_flows_and_tests(command, ours):
    files = [*ROOT.glob("examples/refund*.yaml"), *ROOT.glob("examples/snapshot*.yaml")]
    assert len(files) == 4
    assert command("validate", *files).count(": ok") == 2
    assert command("draw", *files).count("flowchart") == 2
    assert command("draw", *files[:2], "--format", "svg").count("<svg") == 1
    assert " 0 failed" in command("test", *files)
    command("save", *files)
    assert versions(ours) == {"refund": 1, "snapshot": 1}
    assert "no flow in" in command("save", ROOT / "examples/refund.test.yaml", status=1)
    assert "no tests" in command("test", ROOT / "examples/refund.yaml", status=1)


def test_a_run_that_starts_later_is_not_taken_for_its_schedule_s_next_one(command, write, ours):
    ours.save_flow(flow("callee"))
    ours.save_flow(flow("yearly", "callee", trigger={"cron": "0 0 1 1 *"}))
    later = ours.run("yearly", start_time=datetime.now(UTC) + timedelta(hours=1))
    write(flow("yearly", trigger={"cron": "0 0 1 1 *"}))
    assert f"run {later.id} of version 1" in command("apply", "flows", "--prune", status=1)
    assert versions(ours) == {"callee": 1, "yearly": 1}
