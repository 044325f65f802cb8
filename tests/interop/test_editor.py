"""Drawing flows in Chromium. With `SCREENSHOTS=DIR`, it leaves pictures of the editor there."""

import json
import os
import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from ripresa.files.flow import FlowFile
from ripresa.v1.flow_service_pb2 import DeleteFlowRequest, GetFlowRequest
from ripresa_console.editor.documents import as_json
from tests.benchmarks.editor import measure
from tests.support.client import state
from tests.support.editor import Editor, middle_of, wires_of
from tests.support.flows import ask, assign, chain, delay, end, graph, log, output, post, trigger
from tests.support.shell import ROOT
from tests.support.waiting import until

expect.set_options(timeout=15_000)

RACE = [
    *("start>repeat", "repeat.body>parallel", "parallel.branch>approval"),
    *("parallel.branch>delay", "repeat.done>end"),
]


@pytest.fixture
def client(site, request):
    return site.rig.client(organisation=re.sub(r"\W", "", request.node.name)[-60:])


@pytest.fixture
def edit(client, page):
    page.set_viewport_size({"width": 1440, "height": 1000})

    def edit(flow=None):
        if flow:
            client.save(flow)
        return Editor(page, client.token, f"/flows/{flow.name}/edit" if flow else "/new-flow")

    return edit


def saved(client, name="flow"):
    return client.flows.GetFlow(GetFlowRequest(name=name)).flow


def stored_by(tab, storage="localStorage"):
    return tab.evaluate(f"JSON.stringify({storage})")


def run_the_race_twice(client, name):
    assert sorted(wires_of(saved(client, name).graph)) == sorted(RACE)
    run, decided = client.run(name), set()

    def new_approval(now):
        return {wait.approval_id for wait in now.waits} - decided - {""}

    for _ in range(2):
        client.when(run, new_approval)
        [run.waiting.approval_id] = new_approval(client.get(run))
        decided.add(run.waiting.approval_id)
        client.decide(run)
    assert state(client.wait(run)) == "succeeded"
    assert [client.visits(run).count(id) for id in ("approval", "delay", "end")] == [2, 2, 1]


def test_the_mouse_alone_draws_a_loop_a_race_and_an_approval(client, page, edit):
    editor = edit()
    page.evaluate("addEventListener('keydown', () => { throw Error('a key') }, true)")
    x, y = editor.head("start")

    def pull_out(id, port, dx, dy, kind):
        editor.drag(editor.port(id, port), (x + dx, y + dy))
        editor.choose(kind)

    editor.drag(middle_of(editor.button("End")), (x, y + 700))
    editor.connect("start", "end")
    editor.drag(middle_of(editor.button("Repeat")), (x, y + 140))
    for _ in range(2):
        editor.button("More").click()
    pull_out("repeat", "body", 0, 260, "Parallel")
    editor.button("More").nth(1).click()
    pull_out("parallel", "branch", -130, 400, "Approval")
    editor.field("approval.title").click()
    editor.choose("{{ index }}")
    pull_out("parallel", "branch", 130, 400, "Delay")
    page.get_by_label("Length").select_option("duration")
    editor.field("delay.duration").click()
    editor.choose("1h")
    editor.settle()
    expect(page.locator("#tally")).to_have_text("No problems")
    assert [page.locator(each).count() for each in (".frame", ".lane")] == [2, 2]
    assert page.locator(".order").all_text_contents() == ["1", "2"]
    run_the_race_twice(client, editor.save())


def test_the_keyboard_alone_draws_them_in_the_list(client, page, edit):
    editor, keys = edit(), page.keyboard
    page.evaluate("addEventListener('pointerdown', () => { throw Error('a click') }, true)")

    def type_in(path, text):
        editor.tab_to(f'[data-key="{path}"]')
        keys.type(text)

    def add(port, kind, key="Tab"):
        keys.press("Escape")
        editor.settle()
        editor.tab_to(f'#nodes [aria-label="Add a wire from {port}"]', key)
        keys.press("Enter")
        keys.type(f"{kind}\n")
        expect(page.locator("#properties .settings :focus")).to_be_visible()

    editor.tab_to("#canvas-view-tab")
    keys.press("ArrowRight")
    add("start", "repeat")
    type_in("repeat.times", "2")
    add("repeat · body", "parallel")
    type_in("parallel.need", "1")
    add("parallel · branch", "approval")
    type_in("approval.title", "Go on with pass {{ inde")
    expect(page.get_by_role("option", name="index", exact=True)).to_be_visible()
    keys.press("Enter")
    expect(editor.field("approval.title")).to_have_value("Go on with pass {{ index }}")
    add("parallel · branch", "delay", "Shift+Tab")
    keys.press("ArrowDown")
    type_in("delay.duration", "90m")
    add("repeat · done", "end", "Shift+Tab")
    keys.press("Escape")
    keys.press("Escape")
    editor.tab_to('[data-key="name"]')
    keys.press("Control+a")
    keys.type("by-keys")
    keys.press("Control+s")
    expect(page.locator("#saving .primary")).to_be_focused()
    keys.press("Enter")
    expect(page.locator("#standing")).to_have_text("v1")
    run_the_race_twice(client, "by-keys")


def test_a_wire_that_breaks_a_rule_is_refused_as_it_is_drawn(edit, page):
    loop = {"repeat": {"times": 2}}
    editor = edit(graph("start>loop loop.body>a loop.done>b", loop=loop, a=log(), b=log()))
    for source, target, reason in [("b", "loop", "backwards"), ("a", "b", "edge of a loop")]:
        editor.pull(editor.port(source), editor.head(target))
        expect(page.locator(".hint")).to_contain_text(reason)
        page.mouse.up()
    editor.select("start")
    page.keyboard.press("Delete")
    page.keyboard.press("Control+d")
    expect(page.locator("#toast")).to_contain_text("exactly one trigger")
    expect(page.locator("#standing")).to_have_text("v1")


def test_findings_come_as_one_types_and_a_new_id_is_followed(client, page, edit):
    reads = "steps.a.message {{ steps.a.message ~ ' steps.a ' ~ steps['a'].message }}"
    editor = edit(chain(a=log("x"), keep=assign(v="1.10", w="5"), done=end(reads)))
    editor.select("a")
    editor.field("log.message").fill("{{ steps.done }}")
    expect(editor.field("log.message")).to_have_accessible_description(re.compile("only run later"))
    expect(editor.box("a")).to_have_class(re.compile("has-error"))
    editor.tab("Try it")
    expect(page.locator("#verdict code").first).to_be_visible()
    editor.tab("Properties")
    editor.button("Undo").click()
    expect(editor.field("log.message")).to_have_value("x")
    editor.field("id").fill("first")
    editor.select("keep")
    editor.button("Add: Values").click()
    for key in ("n", "Tab", "1", "2"):
        page.keyboard.press(key)
    editor.select("start")
    editor.button("Add: Input schema").click()
    page.keyboard.type("total")
    page.get_by_label("Input schema 1: Type").select_option("Number")
    editor.save()
    start, _, keep, _ = as_json(saved(client).graph)["nodes"]
    assert keep["set"]["values"] == {"v": "1.10", "w": "5", "n": 12}
    schema = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
    assert start["trigger"]["input_schema"] == schema
    assert output(client.run("flow", {"total": 1})) == "steps.a.message x steps.a x"


def test_wires_keep_their_order_take_a_node_and_follow_a_case_s_port(client, page, edit):
    choice = {"switch": {"cases": [{"when": "input.x", "port": "yes"}]}}
    editor = edit(graph("start>pick pick.yes>a pick.yes>b", pick=choice, a=log(), b=log()))
    x, y = editor.head("start")
    editor.drag(middle_of(editor.button("Join")), (x + 280, y))
    editor.drag(editor.head("join"), (x, y + 80))
    editor.select("pick")
    editor.field("switch.cases[0].port").fill("sure")
    page.keyboard.press("Tab")
    editor.settle()
    editor.button("Move pick · sure → b up").click()
    editor.save()
    assert wires_of(saved(client).graph) == [
        "start>join",
        "pick.sure>b",
        "pick.sure>a",
        "join>pick",
    ]


def test_a_button_that_is_drawn_anew_while_it_is_pressed_takes_its_click(client, page, edit):
    choice = {"switch": {"cases": [{"when": "input.x", "port": "yes"}]}}
    wires = "start>pick pick.yes>a pick.yes>b pick.yes>c"
    editor = edit(graph(wires, pick=choice, a=log(), b=log(), c=log()))
    editor.select("pick")
    editor.field("id").fill("choose")
    editor.button("Move pick · yes → b up").click()
    editor.field("switch.cases[0].port").fill("sure")
    editor.button("Remove choose · yes → c").click()
    # The server's findings come between the press and its end.
    editor.field("label").fill("Choose")
    editor.button("Add a wire from choose · sure").hover()
    page.mouse.down()
    editor.settle()
    page.mouse.up()
    editor.choose("→ c")
    editor.tab("List")
    editor.field("id").fill("decide")
    page.locator("#nodes").get_by_label("Add a wire from choose · sure").click()
    expect(page.locator("#picker-title")).to_have_text("After decide · sure")
    page.keyboard.press("Escape")
    editor.field("id").fill("last")
    page.locator("#nodes .node").first.click()
    expect(editor.field("id")).to_have_value("start")
    editor.save()
    assert wires_of(saved(client).graph) == ["start>last", *(f"last.sure>{id}" for id in "bac")]


def test_an_id_that_is_being_typed_is_taken_before_a_drag_or_a_reload(page, edit):
    editor = edit(chain(a=log()))
    editor.select("a")
    x, y = editor.head("a")
    editor.field("id").fill("first")
    editor.drag((x, y), (x + 200, y))
    expect(editor.box("first")).to_have_attribute("transform", "translate(200,140)")
    editor.field("id").fill("second")
    page.reload()
    expect(editor.box("second")).to_be_visible()


def test_a_tap_on_the_palette_does_not_give_a_typed_id_to_the_new_node(site, browser, client):
    client.save(chain(a=log()))
    with browser.new_context(base_url=site.url, locale="en-GB", has_touch=True) as context:
        editor = Editor(context.new_page(), client.token, "/flows/flow/edit")
        editor.select("a")
        editor.field("id").fill("first")
        editor.button("Delay").tap()
        expect(editor.box("first")).to_contain_text("Log")
        expect(editor.box("delay")).to_be_visible()


def test_save_stops_at_what_is_typed_but_not_applied(client, page, edit):
    editor = edit(chain(a=assign(x=1)))
    editor.select("a")
    editor.button("Add: Values").click()
    page.keyboard.type("x")
    page.get_by_label("Values 2: Value").fill("Hello")
    editor.tab("Try it")
    page.locator("#save").click()
    expect(page.locator("#toast")).to_contain_text("A name is given twice")
    page.get_by_label("Values 2: Name").fill("y")
    editor.save()
    assert dict(saved(client).graph.nodes[1].set.values) == {"x": 1, "y": "Hello"}


def test_the_status_bar_counts_what_is_typed_but_not_applied(page, edit):
    editor, tally = edit(chain(a=ask(), b=log())), page.locator("#tally")
    editor.select("a")
    expect(tally).to_have_text("No problems")
    editor.field("approval.quorum").fill("two")
    expect(tally).to_have_text("Errors: 1")
    expect(page.locator("#all-findings")).to_contain_text("not a whole number")
    editor.select("b")
    expect(tally).to_have_text("No problems")


def test_the_list_says_once_what_a_node_and_its_undo_share(page, edit):
    request = post("https://example.com/{{ vars.x }}")
    edit(chain(a=request | {"undo": request})).tab("List")
    expect(page.locator("#tally")).to_have_text("Warnings: 2")
    expect(page.locator("#nodes .findings p")).to_have_text(["no node sets x"])


def test_several_nodes_are_copied_moved_and_removed_and_all_of_it_is_undone(client, page, edit):
    editor, keys = edit(chain(a=log(), b=log("{{ steps.a.message }}"), c=log())), page.keyboard
    (x, top), (_, bottom) = editor.head("a"), editor.head("b")
    editor.button("Select").click()
    editor.drag((x - 200, top), (x, bottom))
    for key in ("Control+c", "Control+v"):
        keys.press(key)
    expect(page.locator(".box.selected .name")).to_have_text(["a_2", "b_2"])
    editor.connect("c", "a_2")
    editor.select("b")
    keys.press("Delete")
    editor.button("Tidy").click()
    expect(editor.box("b_2")).to_have_attribute("transform", "translate(0,560)")
    editor.save()
    changed = saved(client).graph
    assert sorted(wires_of(changed)) == ["a>c", "a_2>b_2", "c>a_2", "start>a"]
    assert changed.nodes[-1].log.message == "{{ steps.a_2.message }}"
    for key in ["Control+z"] * 4 + ["Control+y", "Control+z"]:
        keys.press(key)
    editor.save()
    assert (
        saved(client).graph
        == client.flows.GetFlow(GetFlowRequest(name="flow", version=1)).flow.graph
    )


def test_a_moved_box_makes_no_version_and_an_old_version_is_restored(client, page, edit):
    editor = edit(first := chain(a=log("One")))
    x, y = editor.head("a")
    editor.drag((x, y), (x + 200, y + 50))
    editor.save()
    assert saved(client).version == 1
    client.save(chain(a=log("Two"), b=log()))
    page.goto("/flows/flow?version=1")
    expect(editor.box("a")).to_have_attribute("transform", "translate(200,190)")
    page.get_by_role("link", name="Restore").click()
    editor.settle()
    editor.save()
    assert (saved(client).version, saved(client).graph) == (3, first)


def test_a_draft_outlives_the_session_and_a_colleague_s_change_outlives_the_draft(
    client, page, edit
):
    editor = edit(chain(a=log("Old"), b=log("Old")))
    editor.select("a")
    page.context.clear_cookies()
    editor.field("log.message").fill("Mine")
    client.save(chain(a=log("Old"), b=log("Theirs")))
    page.get_by_role("link", name="Sign in").click()
    page.get_by_label("Your token").fill(client.token)
    page.keyboard.press("Enter")
    expect(editor.box("a")).to_contain_text("Mine")
    page.reload()
    page.locator("#save").click()
    expect(page.locator("#saving ins")).to_have_text(re.compile("Theirs"))
    editor.button("Merge into my draft").click()
    expect(page.locator("#saving ins")).to_have_text(re.compile("Mine"))
    # And once more, while the changes are on the screen.
    client.save(chain(a=log("Old"), b=log("Theirs"), c=log("Late")))
    page.locator("#saving .primary").click()
    editor.button("Merge into my draft").click()
    page.locator("#saving").get_by_role("button", name="Save").click()
    expect(page.locator("#standing")).to_have_text("v4")
    assert saved(client).graph == chain(a=log("Mine"), b=log("Theirs"), c=log("Late"))
    page.reload()
    expect(page.locator("#standing")).to_have_text("v4")


def test_a_merge_keeps_both_new_nodes_of_one_id_and_a_colleague_s_moves(client, page, edit):
    editor = edit(chain(a=log()))
    editor.select("start")
    editor.button("Log").click()
    editor.field("log.message").fill("Mine")
    client.save(chain(a=log(), log=log("Theirs")), layout={"positions": {"start": {"x": 300}}})
    page.locator("#save").click()
    editor.button("Merge into my draft").click()
    expect(page.locator("#saving .notice")).to_contain_text("Yours is now: log_2")
    editor.button("Close").click()
    editor.button("Discard").click()
    expect(page.locator("#standing")).to_have_text("v2")
    editor.button("Undo").click()
    page.locator("#save").click()
    page.locator("#saving .primary").click()
    expect(page.locator("#standing")).to_have_text("v3")
    assert sorted(wires_of(saved(client).graph)) == ["a>log", "log_2>a", "start>log_2"]
    assert [node.log.message for node in saved(client).graph.nodes[2:]] == ["Theirs", "Mine"]
    expect(editor.box("start")).to_have_attribute("transform", "translate(300,0)")


@pytest.mark.parametrize(("moves", "is_merged"), [(False, False), (True, False), (True, True)])
def test_a_kept_draft_saves_only_the_positions_that_its_author_changed(
    client, page, edit, moves, is_merged
):
    editor = edit(chain(a=log()))
    editor.field("description").fill("Mine")
    if moves:
        editor.select("a")
        page.keyboard.press("ArrowRight")
    theirs = {"positions": {"start": {"x": 300}, "a": {"x": 300, "y": 140}}}
    client.save(chain(a=log("Theirs") if is_merged else log()), layout=theirs)
    page.reload()
    editor.settle()
    if is_merged:
        page.locator("#save").click()
        editor.button("Merge into my draft").click()
        expect(page.locator("#saving ins")).to_contain_text("Mine")
        editor.button("Close").click()
    editor.save()
    stored = client.flows.GetFlow(GetFlowRequest(name="flow", include_layout=True)).layout
    places = {id: at.x for id, at in stored.positions.items()}
    assert places == {"start": 300, "a": 10 if moves else 300}


def test_a_new_flow_is_asked_for_its_name_and_no_number_is_changed(client, page, edit):
    editor = edit()
    editor.select("start")
    page.get_by_label("Started by").select_option("cron")
    editor.field("trigger.cron").click()
    editor.choose("Monday to Friday at 08:30")
    editor.button("End").click()
    page.get_by_label("Result").select_option("output")
    editor.field("end.output").fill("[12345678901234567891]")
    expect(editor.field("end.output")).to_have_accessible_description(re.compile("loses digits"))
    editor.field("end.output").fill("[1e999]")
    page.locator("#save").click()
    expect(page.locator("#new-name")).to_be_focused()
    page.keyboard.type("my mornings\n")
    expect(page.locator("#name-mistake")).to_contain_text("letters")
    page.keyboard.type("mornings\n")
    expect(page.locator("#name-mistake")).to_be_empty()
    page.keyboard.press("Enter")
    expect(page.locator("#standing")).to_have_text("v1")
    editor.button("Undo").click()
    expect(page.locator("#flow-name")).to_have_text("mornings")
    start, last = as_json(saved(client, "mornings").graph)["nodes"]
    assert start["trigger"] == {"cron": "30 8 * * MON-FRI"}
    assert last["end"]["output"] == "[1e999]"


def test_minus_zero_outlives_typing_a_reload_the_clipboard_and_a_save(client, page, edit):
    editor = edit(chain(a={"set": {"values": {"kept": -0.0, "text": "-0.0", "typed": [-0.0]}}}))
    editor.select("a")
    editor.field("set.values[2]").press("End")
    for key in ("ArrowLeft", ",", "1"):
        page.keyboard.press(key)
    page.reload()
    editor.select("a")
    for key in ("Control+c", "Control+v"):
        page.keyboard.press(key)
    expect(editor.box("a_2")).to_be_visible()
    editor.connect("a", "a_2")
    editor.save()
    # As text, since to Python -0.0 equals 0.
    values = [
        json.dumps(node["set"], sort_keys=True)
        for node in as_json(saved(client).graph)["nodes"][1:]
    ]
    assert values == ['{"values": {"kept": -0.0, "text": "-0.0", "typed": [-0.0, 1.0]}}'] * 2


def test_an_id_in_quotes_is_followed_only_beside_its_own_parallel(client, edit):
    other = "{{ input.finished and input.kind == 'a' }}"
    last = end([other, "{{ 'a' in steps.race.finished }}"])
    wires = "start>race race.branch>a race.branch>b race.done>last"
    editor = edit(graph(wires, race={"parallel": {}}, a=log(), b=log(), last=last))
    editor.select("a")
    editor.field("id").fill("c")
    editor.save()
    assert list(saved(client).graph.nodes[-1].end.output.list_value) == [
        other,
        "{{ 'c' in steps.race.finished }}",
    ]


def test_a_closed_tab_s_draft_outlives_the_draft_of_another_tab(page, edit):
    editor = edit(chain(a=log()))
    (other := page.context.new_page()).goto(page.url)
    other.get_by_label("Description").fill("First")
    until(lambda: "First" in stored_by(page))
    other.close()
    editor.field("description").fill("Second")
    page.reload()
    expect(editor.field("description")).to_have_value("Second")
    expect(page.locator("#toast")).to_contain_text("Another draft is kept")
    editor.button("Discard").click()
    page.reload()
    expect(editor.field("description")).to_have_value("First")
    assert "Second" not in stored_by(page)


def test_restoring_a_version_neither_takes_in_a_draft_nor_removes_it(client, page, edit):
    client.save(first := chain(a=log("One")))
    editor = edit(chain(a=log("Two")))
    editor.tab("YAML")
    expect(text := page.locator("#yaml")).to_have_value(re.compile("Two"))
    text.fill(typed := text.input_value().replace("Two", "Typed"))
    editor.open("/flows/flow/edit?restore=1")
    editor.save()
    assert saved(client).graph == first
    page.reload()
    expect(text).to_have_value(typed)


def test_a_draft_whose_flow_was_deleted_is_saved_under_its_name(client, edit):
    editor = edit(chain(a=log()))
    editor.field("description").fill("Mine")
    client.flows.DeleteFlow(DeleteFlowRequest(name="flow"))
    editor.save()
    assert saved(client).graph.description == "Mine"


def test_a_tab_whose_draft_another_has_taken_over_asks_before_it_is_left(page, edit):
    edit().field("description").press_sequentially("First")
    until(lambda: "First" in stored_by(page))
    (other := page.context.new_page()).goto("/static/icon.svg")
    until(lambda: "First" in stored_by(other))
    other.goto("/new-flow")
    other.get_by_label("Description").fill("Second")
    until(lambda: "First" not in stored_by(page))
    page.on("dialog", lambda dialog: dialog.accept())
    # A reload asks as closing does, and Chromium can crash over a tab that is left half closed.
    with page.expect_event("dialog") as asked:
        page.reload()
    assert asked.value.type == "beforeunload"
    expect(page.get_by_label("Description")).to_have_value("First")


def test_signing_out_asks_about_drafts_and_then_removes_them_from_every_tab(page, edit):
    editor = edit(chain(a=log()))
    (away := page.context.new_page()).goto("/flows/flow/edit?restore=1")
    away.goto("/static/icon.svg")
    (beside := page.context.new_page()).goto("/new-flow")
    beside.get_by_label("Description").fill("Plans")
    editor.tab("Try it")
    until(lambda: "trial" in stored_by(page, "sessionStorage") and "Plans" in stored_by(page))
    editor.tab("Properties")
    editor.field("description").fill("Secret")
    editor.button("Sign out").click()
    expect(page.locator(".asking a")).to_have_text(["New flow", "flow"])
    editor.button("Stay signed in").click()
    assert "Secret" in stored_by(page)
    assert "draft" in stored_by(away, "sessionStorage")

    editor.button("Sign out").click()
    editor.button("Discard and sign out").click()
    away.goto("/sign-in")
    for tab in (page, beside, away):
        expect(tab.get_by_label("Your token")).to_be_visible()
        until(lambda tab=tab: stored_by(tab, "{...localStorage, ...sessionStorage}") == "{}")


def test_a_draft_is_neither_offered_to_another_member_nor_removed_by_them(site, page, edit):
    editor = edit()
    editor.field("description").fill("Mine")
    editor.settle()
    # The same name in another organisation.
    other = Editor(page, site.rig.token(organisation="elsewhere"))
    expect(other.field("description")).to_have_value("")
    other.button("Sign out").click()
    expect(page.get_by_label("Your token")).to_be_visible()
    expect(edit().field("description")).to_have_value("Mine")


def test_an_import_that_is_refused_leaves_the_draft_alone(edit, page):
    editor = edit(chain(a=log("Kept")))
    editor.tab("YAML")
    expect(text := page.locator("#yaml")).to_have_value(re.compile("Kept"))
    before = text.input_value()
    for data, said in [
        (b"nodes:\n  - {id: a, lgo: {}}", "f.yaml:2:13"),
        (b"#" * 3_000_000, "2 MiB"),
    ]:
        page.locator("#file").set_input_files({"name": "f.yaml", "mimeType": "", "buffer": data})
        expect(page.locator("#refusal")).to_contain_text(said)
    assert (text.input_value(), page.locator("#standing").inner_text()) == (before, "v1")
    text.fill(typed := before.replace("Kept", "Typed"))
    page.reload()
    expect(text).to_have_value(typed)
    expect(page.locator("#side")).to_have_attribute("inert", "")
    editor.tab("Canvas")
    expect(editor.box("a")).to_contain_text("Typed")
    editor.tab("YAML")
    with page.expect_download() as download:
        editor.button("Download").click()
    assert FlowFile.read(download.value.path()).graph == chain(a=log("Typed"))


def test_a_trial_shows_the_path_the_data_and_the_time_and_takes_a_past_run(
    client, page, edit, mock
):
    flow = graph(
        "start>get get>q q.approved>pause q.rejected>no",
        get=post(mock.endpoint().url),
        q=ask(),
        pause=delay("3d"),
        no=end("{{ input.n }}"),
    )
    editor = edit(flow)
    client.decide(run := client.run("flow", {"n": 7}), "reject")
    client.wait(run)
    editor.tab("Try it")
    expect(page.locator("#trial-input")).to_have_value(re.compile('"n": 1'))
    page.get_by_label("q: after").fill("2")
    page.get_by_label("q: unit").select_option("d")
    expect(page.locator("#verdict")).to_contain_text("Virtual time: 5d")
    expect(page.locator(".box.unvisited .name")).to_have_text(["no"])
    page.locator("#past-runs").select_option(run.id)
    expect(page.locator(".box.unvisited .name")).to_have_text(["pause"])
    editor.select("get")
    expect(page.locator("#trial-steps")).to_contain_text('"status": 200')
    with page.expect_download() as download:
        editor.button("Download as a test case").click()
    assert "output: 7" in download.value.path().read_text()


def test_an_undo_has_a_mock_that_follows_its_node_s_id(page, edit):
    make = post("https://example.com/make") | {"undo": post("https://example.com/unmake")}
    editor = edit(chain(make=make, stop={"end": {"fail": "No"}}))
    editor.tab("Try it")
    page.get_by_label("make.undo: outcome").select_option("error")
    expect(page.locator("#verdict")).to_contain_text("the undo of `make` failed")
    editor.tab("Properties")
    editor.select("make")
    editor.field("id").fill("build")
    editor.tab("Try it")
    expect(page.get_by_label("build.undo: outcome")).to_have_value("error")


def test_the_palette_gives_a_parallel_two_branches_and_a_first_trial_fits(page, edit):
    fields = {"people": {"type": "array"}, "day": {"type": "string", "format": "date"}}
    flow = graph(
        "start>both both.branch>each each.body>get",
        start=trigger(input_schema={"type": "object", "properties": fields}),
        both={"parallel": {}},
        each={"foreach": {"items": "input.people"}},
        get=post("https://example.com/{{ item.name }}"),
    )
    editor = edit(flow)
    editor.select("both")
    editor.button("Approval").click()
    editor.field("approval.title").fill("Go?")
    expect(page.locator(".lane")).to_have_count(2)
    page.locator("#properties").evaluate("panel => panel.scrollTop = panel.scrollHeight")
    editor.select("get")
    expect(page.locator("#properties h2")).to_be_in_viewport()
    editor.tab("Try it")
    expect(page.locator("#verdict")).to_contain_text("Succeeded")


def test_a_failed_run_leads_to_a_trial_with_its_input(client, page, edit):
    edit(chain(a=log("{{ input.n.x }}")))
    client.wait(run := client.run("flow", {"n": 2**53 + 1}))
    page.goto(f"/runs/{run.id}")
    page.get_by_role("link", name="Try in the editor").click()
    expect(page.locator("#verdict")).to_contain_text("Failed")
    expect(page.locator("#trial-input")).to_have_value(f'{{\n  "n": {2**53 + 1}\n}}')


def test_every_example_is_opened_and_saved_as_it_was(client, page, edit):
    for name in ("finance", "board"):
        client.manage("SaveGroup", group={"name": name, "members": ["ada"]})
    editor = edit()
    paths = [path for path in (ROOT / "examples").glob("*.yaml") if ".test" not in path.name]
    assert len(paths) > 9
    for path in paths:
        client.save(example := FlowFile.read(path).graph)
        editor.open(f"/flows/{example.name}/edit")
        editor.tab("List")
        # The form of every node is built on the way.
        page.locator("#nodes .node").evaluate_all("all => all.forEach((each) => each.click())")
        editor.save()
        assert (saved(client, example.name).version, saved(client, example.name).graph) == (
            1,
            example,
        )


@pytest.mark.parametrize(("width", "scheme"), [(1440, "light"), (1440, "dark"), (360, "light")])
def test_axe_finds_nothing(edit, page, width, scheme):
    editor, found = edit(FlowFile.read(ROOT / "examples/checkout.yaml").graph), {}
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(color_scheme=scheme)

    def check(name):
        editor.settle()
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/editor-{name}-{width}-{scheme}.png", full_page=True)
        if (scan := Axe().run(page)).violations_count:
            found[name] = scan.generate_report()
        if page.evaluate("document.documentElement.scrollWidth") > width:
            found[f"{name}, width"] = "The page scrolls sideways."

    editor.tab("List")
    editor.button("Add node").click()
    check("picker")
    editor.choose("HTTP request")
    editor.field("http.method").click()
    page.locator("#completions li").first.wait_for()
    check("list")
    editor.button("Undo").click()
    editor.tab("Canvas")
    editor.tab("Try it")
    page.locator("#verdict .badge").wait_for()
    page.locator("#findings summary").click()
    check("trial")
    editor.tab("YAML")
    editor.tab("Properties")
    editor.field("description").fill("Another")
    page.locator("#save").click()
    page.locator("#saving ins").wait_for()
    check("save")
    assert not found, "\n".join(f"{name}: {report}" for name, report in found.items())


def test_the_benchmark_runs(client, page):
    page.set_viewport_size({"width": 1440, "height": 900})
    assert min(dict(measure(page, client, count=20, times=1, frames=5)).values()) > 0
