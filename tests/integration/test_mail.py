"""Mail, over real SMTP."""

import signal
import ssl
import time

import pytest
import trustme
from aiosmtpd.smtp import AuthResult

from ripresa.names import word
from tests.support.client import child_of, reason, state
from tests.support.flows import ask, call, chain, end, output
from tests.support.post import PostOffice
from tests.support.waiting import until

SOON = {"attempts": 3, "backoff": "10ms"}


def notify(**fields):
    return {"notify": {"subject": "News", "body": "All is well.", **fields}}


@pytest.fixture
def office(rig):
    office = PostOffice()
    rig.callback(office.close)
    rig.settings |= {"smtp_url": office.url, "mail_from": "Ripresa <flows@example.com>"}
    for name, roles, locale in (
        ("bob", ["approver"], "it"),
        ("eve", ["approver"], "en"),
        ("vic", ["viewer"], "en"),
    ):
        rig.token(name, roles, email=f"{name}@example.com", locale=locale)
    return office


def test_an_approval_mails_those_who_can_decide_it_and_notify_mails_everyone(rig, office):
    office.open()
    client = rig.up()
    run = client.run(chain(tell=notify(), q=ask("Caffè\r\nBcc: x@y", description="Două\n.\nrighe")))
    office.received(3)
    client.decide(run)
    client.wait(run)
    assert office.audience("approval") == ["bob", "eve"]
    assert office.audience("general") == ["bob", "eve", "vic"]
    _, italian, english = office.mails
    assert english["subject"] == "Approval needed: Caffè Bcc: x@y"
    assert italian["subject"] != english["subject"]
    assert (italian["bcc"], italian["from"]) == (None, "Ripresa <flows@example.com>")
    for words in ("Două\n.\nrighe", f"ripresa approve {run.waiting.approval_id}"):
        assert words in italian.get_content()
    client.run(chain(q=ask(approvers=["eve", "vic"])))
    assert office.received(4)[3].recipients == ["eve@example.com"]


def test_reminders_go_only_to_those_who_have_not_voted(rig, office):
    office.open()
    client, bob = rig.up(), rig.client(member="bob", roles=["approver"])
    bob.decide(run := client.run(chain(q=ask(quorum=2, remind_every="2s"))))
    reminders = office.received(4)[2:4]
    client.decide(run)
    assert [(mail["to"], mail["subject"][:8]) for mail in reminders] == [
        ("eve@example.com", "Reminder")
    ] * 2
    assert (state(client.wait(run)), client.visits(run)) == ("succeeded", ["start", "q"])


def test_an_approver_who_gets_an_address_later_is_mailed_with_the_next_reminder(rig, office):
    office.open()
    client = rig.up()
    assert state(client.run(chain(q=ask(approvers=["ada"], remind_every="1s")))) == "waiting"
    ada = {"name": "ada", "roles": ["ROLE_APPROVER", "ROLE_ADMIN"], "email": "ada@example.com"}
    client.manage("SaveMember", member=ada)
    assert office.received(1)[0]["to"] == "ada@example.com"


def test_a_mail_server_that_is_down_is_shown_and_retried_and_loses_nothing(rig, office):
    client = rig.up()
    asked, told = (
        client.run(chain(q=ask())),
        client.run(chain(tell=notify(to=["vic"])), detach=True),
    )
    for run in (asked, told):
        waiting = client.when(run, lambda now: now.waiting.last_error).waiting
        assert (waiting.last_error.startswith("the mail server is not"), waiting.attempts) == (
            True,
            0,
        )
    rig.engines[0].restart(signal.SIGTERM)
    office.open()
    client.when(asked, lambda now: now.waiting.wake_time.seconds > time.time() + 86_400)
    assert (state(client.wait(told)), client.get(asked).waiting.last_error) == ("succeeded", "")
    assert (office.audience("approval"), office.audience("general")) == (["bob", "eve"], ["vic"])


@pytest.mark.parametrize("trouble", ["down", "silent", "engine killed"])
def test_no_trouble_with_the_mail_holds_up_a_decision(rig, office, trouble):
    if trouble != "down":
        office.open().answering.clear()
    client = rig.up()
    run = client.run(chain(q=ask(), done=end("{{ steps.q.decisions | length }}")))
    assert state(run) == "waiting"
    if trouble == "engine killed":
        office.received(1)
        rig.engines[0].restart()
    client.decide(run)
    assert output(client.wait(run, seconds=20)) == 1
    office.answering.set()
    assert client.visits(run) == ["start", "q", "done"]


def test_a_recipient_who_is_refused_keeps_the_mail_from_no_other(rig, office):
    office.open().refusals = {"bob@example.com": "452 mailbox full"}
    client = rig.up()
    run = client.run(chain(q=ask()))
    assert "bob (452" in client.when(run, lambda now: now.waiting.last_error).waiting.last_error
    told = client.run(chain(tell=notify(retry=SOON)))
    assert (reason(told), "bob (452 mailbox full)" in told.failure.message) == ("mail_failed", True)
    assert client.steps(told.id)[1].output_json == '{"recipients":["eve","vic"]}'
    assert (office.audience("approval"), office.audience("general")) == (["eve"], ["eve", "vic"])
    office.refusals = {"eve@example.com": "550 no such box"}
    until(lambda: office.audience("approval") == ["bob", "eve"])
    refused = client.run(chain(q=ask()))
    for_good = client.when(refused, lambda now: now.waiting.last_error).waiting
    assert (
        "eve (550" in for_good.last_error,
        for_good.wake_time.seconds > time.time() + 86_400,
    ) == (True, True)


def test_a_childs_mail_keeps_no_parent_waiting(rig, office):
    office.open().answering.clear()
    client = rig.up()
    client.save(chain("child", q=ask()))
    run = client.run(chain(sub=call("child")))
    office.received(1)
    client.decide(client.get(child_of(run)))
    assert state(client.wait(run, seconds=8)) == "succeeded"


def test_what_notify_refuses(rig, office):
    office.open()
    client = rig.up()
    for fields, input, why in (
        ({"to": ["{{ input }}"]}, "nobody", "member_not_found"),
        ({"to": ["{{ input }}"]}, ["bob", "ada"], "mail_failed"),
    ):
        assert reason(client.run(chain(tell=notify(**fields)), input)) == why
    assert office.mails == []


def test_with_no_mail_server_approvals_work_and_notify_says_why_it_cannot(client):
    assert word(client.decide(client.run(chain(q=ask()))), "outcome") == "approved"
    assert "RIPRESA_SMTP_URL" in client.run(chain(tell=notify())).failure.message


@pytest.mark.parametrize(("scheme", "trusted"), [("smtp", True), ("smtps", True), ("smtp", False)])
def test_tls_and_login(rig, tmp_path, scheme, trusted):
    authority, context, logins = (
        trustme.CA(),
        ssl.create_default_context(ssl.Purpose.CLIENT_AUTH),
        [],
    )
    authority.issue_cert("127.0.0.1").configure_cert(context)
    (authority if trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")

    def authenticate(*given):
        logins.append((given[-1].login, given[-1].password))
        return AuthResult(success=True)

    tls = (
        {"tls_context": context}
        if scheme == "smtp"
        else {"ssl_context": context, "auth_require_tls": False}
    )
    office = PostOffice(authenticator=authenticate, **tls).open()
    rig.callback(office.close)
    url = f"{scheme}://me:p%40ss@127.0.0.1:{office.port}"
    rig.engine(smtp_url=url, mail_from="a@example.com", SSL_CERT_FILE=tmp_path / "ca.pem")
    run = rig.client(email="ada@example.com").run(chain(tell=notify(retry={"attempts": 1})))
    assert (logins, len(office.mails)) == (([(b"me", b"p@ss")], 1) if trusted else ([], 0))
    assert trusted or "CERTIFICATE_VERIFY_FAILED" in run.failure.message
