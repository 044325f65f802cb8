"""Webhooks, from a sender's HTTP request to the run that it starts."""

import contextlib
import json
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from urllib.parse import urlencode, urlsplit

import pytest

from engine_service.runtime import kept_signals
from engine_service.store.enrolment import directly
from engine_service.store.vault import new_key
from ripresa.names import word
from ripresa.v1 import run_service_pb2 as run_pb
from ripresa.v1 import webhook_service_pb2 as pb
from tests.support.client import pages, refused
from tests.support.flows import chain, end, listen, output, trigger
from tests.support.proxy import Proxy
from tests.support.senders import SECRET, SIGNERS, deliver, save_webhook, send, sign
from tests.support.shell import Shell
from tests.support.waiting import until

OTHER_SECRET = "whsec_" + "b3RoZXIg" * 4
# How an interval looks on its way to the database: its size, microseconds, days and months.
AGE_OF_A_MICROSECOND = struct.pack("!iqii", 16, 1, 0, 0)
FORM = {"content-type": "application/x-www-form-urlencoded"}


def echo(name="flow", **fields):
    return chain(name, start=trigger(event="psp", **fields), done=end("{{ input }}"))


def missed(api, **filters):
    found = pages(api.webhooks.ListDeliveries, pb.ListDeliveriesRequest(**filters))
    return [(word(each, "outcome"), word(each, "reason")) for each in found]


def outputs(api):
    return [output(api.wait(run)) for run in reversed(api.list_runs())]


@pytest.mark.parametrize("scheme", SIGNERS)
def test_a_signed_delivery_starts_one_run_and_a_forged_one_none(api, scheme):
    url, _ = save_webhook(api, scheme), api.save(echo())
    body = '{"id": "evt_1",  "to": "Zoë"}\n'.encode()
    assert deliver(url, scheme, body, secret=OTHER_SECRET) == (401, "signature_invalid")
    assert send(url, body, {})[0] == 401
    if scheme != "token":
        assert send(url, body.strip(), sign(scheme, body))[0] == 401
    assert api.list_runs() == []
    assert [deliver(url, scheme, body, id="one", age=age)[0] for age in (60, 0)] == [200, 200]
    [run] = api.list_runs()
    assert (run.started_by, output(api.wait(run))) == ("webhook:psp", json.loads(body))
    assert set(missed(api)) == {("unverified", "signature_invalid")}


@pytest.mark.parametrize("scheme", ["standard", "stripe", "slack"])
def test_a_stale_delivery_starts_nothing(api, scheme):
    url, _ = save_webhook(api, scheme), api.save(echo())
    for age in (310, -310):
        assert deliver(url, scheme, {}, age=age) == (401, "signature_stale")
    assert api.list_runs() == []


def test_a_body_that_is_too_large_or_unreadable_starts_nothing(api):
    url, _ = save_webhook(api, "github"), api.save(chain(start=trigger(event="psp")))
    largest = json.dumps("x" * (2**20 - 2)).encode()
    assert deliver(url, "github", largest + b" ") == (413, "payload_too_large")
    assert send(url, iter([largest, b" "]), sign("github", largest + b" "))[0] == 413
    # Refused by its stated length, with none of it sent.
    assert send(url, None, {"content-length": str(2**40)})[0] == 413
    assert deliver(url, "github", b"<xml/>") == (400, "payload_invalid")
    assert api.list_runs() == []
    assert (
        missed(api) == [("refused", "payload_invalid")] + [("unverified", "payload_too_large")] * 3
    )
    assert deliver(url, "github", largest) == (200, "accepted")


def test_large_bodies_that_never_end_leave_room_for_small_ones(api):
    url = save_webhook(api, "token")
    parts, large = urlsplit(url), ["x" * 500_000]
    head = f"POST {parts.path} HTTP/1.1\r\nhost: x\r\ncontent-length: {2**20}\r\n\r\n".encode()
    with contextlib.ExitStack() as stack:
        for count in range(100):
            sender = stack.enter_context(socket.create_connection((parts.hostname, parts.port)))
            sender.sendall(head + b" " * (2**20 - 1))
            if count >= 63 and (answer := deliver(url, "token", large))[0] != 200:
                break
        assert answer == (503, "overloaded")
        assert deliver(url, "token", {})[0] == 200
    until(lambda: deliver(url, "token", large)[0] == 200)


def test_slack_gets_its_challenge_and_its_forms_are_read(api):
    url, _ = save_webhook(api, "slack"), api.save(echo(when="event.type != 'reaction_added'"))
    challenge = {"type": "url_verification", "challenge": "3eZbrw1a"}
    assert deliver(url, "slack", challenge) == (200, "3eZbrw1a")
    assert send(url, b"ssl_check=1&token=gIkuvaNz", FORM) == (200, "")
    assert send(url, b"ssl_check=1&command=/ship", FORM)[0] == 401
    assert deliver(url, "slack", {"event": {"type": "reaction_added"}}) == (200, "")
    command, action = {"command": "/ship", "text": "a & b"}, {"type": "block_actions"}
    for form in (command, {"payload": json.dumps(action)}):
        assert deliver(url, "slack", urlencode(form).encode(), FORM) == (200, "")
    assert outputs(api) == [command, action]


def test_a_trigger_reads_the_type_and_id_from_headers(api):
    url = save_webhook(api, "github")
    api.save(echo(when="event.type == 'push'", key="{{ event.id }}"))
    for type, reply in (("ping", "unmatched"), ("push", "accepted")):
        assert deliver(url, "github", [type], {"x-github-event": type}, id=f"d-{type}")[1] == reply
    assert [run.key for run in api.list_runs()] == ["d-push"]
    [listed] = api.webhooks.ListDeliveries(pb.ListDeliveriesRequest()).deliveries
    assert (listed.webhook, listed.event_type, listed.event_id) == ("psp", "ping", "d-ping")


@pytest.mark.parametrize(
    ("scheme", "second", "reply"),
    [
        # The id is not signed, so a replay under another one is known by its body.
        ("github", {"id": "two"}, "repeated"),
        ("github", {"id": "two", "headers": {"x-github-event": "other"}}, "repeated"),
        ("github", {"payload": {"n": 2}}, "repeated"),
        ("shopify", {"id": "two"}, "repeated"),
        ("shopify", {"id": "two", "headers": {"x-shopify-topic": "orders/paid"}}, "accepted"),
        ("stripe", {"payload": {"id": "evt_1", "pending_webhooks": 0}}, "repeated"),
        ("stripe", {"payload": {"id": "evt_2"}}, "accepted"),
        ("standard", {"id": "two"}, "accepted"),
        ("token", {"id": "two"}, "accepted"),
    ],
)
def test_a_repeat_is_known_even_once_its_run_is_gone(api, scheme, second, reply):
    url, _ = save_webhook(api, scheme), api.save(echo())
    first = {"payload": {"id": "evt_1"}, "id": "one"}
    assert deliver(url, scheme, **first) == (200, "accepted")
    api.delete(*api.list_runs())
    assert deliver(url, scheme, **first | second) == (200, reply)
    assert len(api.list_runs()) == (reply == "accepted")


def test_repeats_that_come_together_start_one_run(api):
    url, _ = save_webhook(api, "stripe"), api.save(echo())
    bodies = [{"id": "evt_1", "pending_webhooks": n % 2} for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert {each[0] for each in pool.map(lambda b: deliver(url, "stripe", b), bodies)} == {200}
    assert len(api.list_runs()) == 1


def test_a_resend_reaches_only_the_flow_that_has_not_had_it(api):
    url, picky = save_webhook(api, "stripe"), {"input_schema": {"required": ["amount"]}}
    api.save(echo("picky", **picky))
    assert deliver(url, "stripe", {"id": "a"}) == (422, "input_invalid")
    api.save(echo("easy"))
    assert deliver(url, "stripe", {"id": "a"}) == (200, "accepted")
    assert missed(api) == [("refused", "input_invalid")] * 2
    api.save(echo("picky"))
    assert deliver(url, "stripe", {"id": "a"}) == (200, "accepted")
    assert sorted(run.flow for run in api.list_runs()) == ["easy", "picky"]


def test_a_late_signal_is_unmatched_and_a_full_mailbox_asks_for_another_try(api):
    url, route = save_webhook(api, "token"), {"event": "psp", "key": "{{ input }}", "name": "paid"}
    api.save(chain(start=trigger(key="{{ input }}", signals=[route]), go=listen()))
    api.cancel(api.run("flow", "ended"))
    assert deliver(url, "token", "ended") == (200, "unmatched")
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: deliver(url, "token", "early"), range(101)))
    assert sorted(answers) == [(200, "accepted")] * 100 + [(503, "mailbox_full")]
    assert missed(api) == [("refused", "mailbox_full"), ("unmatched", "run_ended")]


def test_a_kept_signal_that_no_run_came_for_is_listed(site, api):
    url, route = save_webhook(api, "token"), {"event": "psp", "key": "{{ input }}", "name": "paid"}
    api.save(chain(start=trigger(key="{{ input }}", signals=[route]), go=listen()))
    assert (deliver(url, "token", "INV-7"), missed(api)) == ((200, "accepted"), [])
    directly(site.rig.url, lambda store: kept_signals.forget_old(store, timedelta(0)))
    [listed] = api.webhooks.ListDeliveries(pb.ListDeliveriesRequest()).deliveries
    assert (word(listed, "reason"), "`INV-7`" in listed.message) == ("run_not_found", True)


def test_a_kept_signal_is_listed_although_the_answer_to_its_removal_is_lost(site, api):
    url, route = save_webhook(api, "token"), {"event": "psp", "key": "{{ input }}", "name": "paid"}
    api.save(chain(start=trigger(key="{{ input }}", signals=[route]), go=listen()))
    deliver(url, "token", "INV-7")
    with contextlib.closing(Proxy(site.rig.url)) as proxy:
        proxy.deafen(AGE_OF_A_MICROSECOND)
        forget = partial(kept_signals.forget_old, age=timedelta.resolution)
        sweep = partial(directly, proxy.url, forget, atomically=False)
        # A sweep passes over the row while the transaction that was cut off still holds it.
        assert until(lambda: sweep() or missed(api)) == [("unmatched", "run_not_found")]


def test_a_start_that_its_key_turns_away_is_listed_unless_it_also_signals(api):
    url, key = save_webhook(api, "token"), "{{ input.order }}"
    route = {"event": "psp", "when": "event.type == 'line'", "key": key, "name": "line"}
    api.save(chain(start=trigger(event="psp", key=key, signals=[route]), go=listen()))
    bodies = [{"order": 1, "type": type} for type in ("new", "changed", "line")]
    replies = [deliver(url, "token", body, id=body["type"])[1] for body in (*bodies, bodies[1])]
    assert replies == ["accepted", "unmatched", "accepted", "repeated"]
    assert (missed(api), len(api.list_runs())) == ([("unmatched", "key_in_use")], 1)


def test_an_id_that_is_too_long_to_show_still_tells_deliveries_apart(api):
    url, _ = save_webhook(api, "token"), api.save(echo())
    replies = [deliver(url, "token", {}, id="x" * 300 + last)[1] for last in "aba"]
    assert replies == ["accepted", "accepted", "repeated"]


def test_two_secrets_are_live_until_one_is_withdrawn(api):
    url = save_webhook(api, "standard")
    assert save_webhook(api, "standard", OTHER_SECRET, SECRET) == url
    assert [deliver(url, "standard", {}, secret=s)[0] for s in (SECRET, OTHER_SECRET)] == [200, 200]
    save_webhook(api, "standard", OTHER_SECRET)
    until(lambda: deliver(url, "standard", {})[0] == 401)
    api.webhooks.DeleteWebhook(pb.DeleteWebhookRequest(name="psp"))
    until(lambda: deliver(url, "standard", {}, secret=OTHER_SECRET) == (404, "webhook_not_found"))


def test_no_caller_can_fire_its_name_and_its_url_allows_nothing_else(site, api):
    url, _ = save_webhook(api, "token"), api.save(echo())
    with refused("PERMISSION_DENIED", "permission_denied"):
        api.runs.FireEvent(run_pb.FireEventRequest(event="psp"))
    with refused("PERMISSION_DENIED", "permission_denied"):
        site.rig.client(token=url.rpartition("/")[2]).list_runs()
    assert api.list_runs() == []


def test_forgeries_push_only_forgeries_off_the_list(api):
    url = save_webhook(api, "token")
    deliver(url, "token", {})
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: send(url, b"{}", {}), range(130)))
    assert missed(api) == [("unverified", "signature_invalid")] * 100 + [
        ("unmatched", "unspecified")
    ]
    assert len(missed(api, webhook="psp", outcome="DELIVERY_OUTCOME_UNMATCHED")) == 1


def test_receipts_and_the_list_are_forgotten_only_when_old(site, api):
    url, _ = save_webhook(api, "stripe"), api.save(echo())
    deliver(url, "stripe", {"id": "a"}), send(url, b"", {})
    api.delete(*api.list_runs())
    for age, reply, listed in ((timedelta(hours=1), "repeated", 1), (timedelta(0), "accepted", 0)):
        directly(site.rig.url, lambda store, age=age: store.deliveries.forget(age))
        assert (deliver(url, "stripe", {"id": "a"})[1], len(missed(api))) == (reply, listed)


def test_a_repeat_that_only_its_run_remembers_is_not_said_to_be_accepted(site, api):
    url, _ = save_webhook(api, "stripe"), api.save(echo())
    deliver(url, "stripe", {"id": "a"})
    directly(site.rig.url, lambda store: store.deliveries.forget(timedelta(0)))
    assert (deliver(url, "stripe", {"id": "a"})[1], len(api.list_runs())) == ("repeated", 1)


@pytest.mark.parametrize(
    ("scheme", "secrets"),
    [("unspecified", [SECRET]), ("token", ["short"]), ("standard", ["whsec_not base64!"])],
)
def test_a_webhook_that_makes_no_sense_is_refused(api, scheme, secrets):
    with refused("INVALID_ARGUMENT", "field_invalid") as seen:
        save_webhook(api, scheme, *secrets)
    assert secrets[0] not in seen.message


def test_a_console_for_webhooks_alone_through_an_outage_and_a_new_key(rig, tmp_path):
    engine = rig.engine(webhook_url="https://hooks.example.com")
    client, origin = rig.client(), rig.console(webhooks_only="true")
    (tmp_path / "secret").write_text(f"{SECRET}\n")
    shell = Shell(tmp_path, address=engine.address, token=client.token)
    saved = shell.json("admin", "save-webhook", "psp", "--scheme", "stripe", "--secret", "@secret")
    url = saved["url"].replace("https://hooks.example.com", origin)
    client.save(echo())
    assert [send(origin + path, None, {}, "GET")[0] for path in ("/", "/sign-in")] == [404, 404]

    keys = f"{new_key()},{rig.settings['secret_keys']}"
    Shell(tmp_path, database_url=rig.url, secret_keys=keys)("admin", "rotate-key")
    assert deliver(url, "stripe", {"id": "a"}) == (503, "secret_key_missing")
    engine.kill()
    assert deliver(url, "stripe", {"id": "a"}) == (503, "unavailable")
    rig.engine(address=engine.address, secret_keys=keys.partition(",")[0])
    until(lambda: deliver(url, "stripe", {"id": "a"}) == (200, "accepted"))
    assert "[secret_key_missing]" in shell("admin", "deliveries", "psp")
    stored = [rig.sql(f"SELECT * FROM ripresa.{table}") for table in ("webhooks", "audit")]
    assert SECRET[6:] not in f"{stored} {saved} {engine.log.read_text()}"
