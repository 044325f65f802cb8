"""A mail server that misbehaves halfway: nobody is mailed twice, and nobody is left out."""

import time
from collections import Counter

import pytest
from aiosmtpd.smtp import AuthResult

from tests.support.client import reason, refused, state
from tests.support.flows import ask, chain, end, graph, output
from tests.support.post import PostOffice
from tests.support.rig import Rig
from tests.support.waiting import until

SOON = {"attempts": 3, "backoff": "10ms"}


def notify(**fields):
    return {"notify": {"subject": "News", "body": "All is well.", "retry": SOON, **fields}}


def outcome_of(client, **fields):
    done = end("{{ [steps.tell.error.outcome, steps.tell.recipients] }}")
    return output(client.run(graph("start>tell tell.error>done", tell=notify(**fields), done=done)))


@pytest.fixture(scope="module")
def served(postgres, tmp_path_factory):
    def authenticate(*_):
        return AuthResult(success=office.knows_password, handled=False)

    office = PostOffice(authenticator=authenticate, auth_require_tls=False).open()
    with Rig(postgres.url, tmp_path_factory.mktemp("mail")) as rig:
        rig.callback(office.close)
        rig.up(
            smtp_url=f"smtp://me:pass@127.0.0.1:{office.port}",
            mail_from="a@example.com",
            mail_domains="partner.test,example.com",
        )
        yield rig, office


@pytest.fixture
def office(served):
    office = served[1]
    office.hang_up()
    office.mails, office.refusals = [], {}
    office.knows_password, office.hangs_on_quit = True, False
    return office


@pytest.fixture
def client(served, organisation):
    return served[0].client(organisation=organisation, email="ada@example.com")


def add_members(client, count):
    names = [f"m{n:03}" for n in range(count)]
    for name in names:
        member = {"name": name, "roles": ["ROLE_VIEWER"], "email": f"{name}@example.com"}
        client.manage("SaveMember", member=member)
    return ["ada", *names]


def is_parked_for_good(run):
    return run.waiting.wake_time.seconds > time.time() + 86_400


def test_a_server_that_hangs_on_quit_has_taken_the_mail(client, office):
    office.hangs_on_quit = True
    asked, told = client.run(chain(q=ask())), client.run(chain(tell=notify()))
    assert (state(told), client.when(asked, is_parked_for_good).waiting.last_error) == (
        "succeeded",
        "",
    )
    assert (office.audience("approval"), office.audience("general")) == (["ada"], ["ada"])


def test_a_connection_carries_ten_mails_and_is_ended_when_no_more_follow(client, office):
    emails = [f"n{n}@partner.test" for n in range(25)]
    assert state(client.run(chain(one=notify(), many=notify(emails=emails)))) == "succeeded"
    assert list(Counter(mail.connection for mail in office.mails).values()) == [10, 10, 6]
    until(lambda: not office.open_connections)


@pytest.mark.parametrize("how", ["hangs up", "421 closing", "554 enough"])
def test_a_server_that_ends_a_used_connection_costs_no_attempt(client, office, how):
    once = chain(tell=notify(retry={"attempts": 1}))
    assert state(client.run(once)) == "succeeded"
    office.hang_up() if how == "hangs up" else office.sender_answers.append(how)
    assert state(client.run(once)) == "succeeded"
    assert len({mail.connection for mail in office.mails}) == len(office.mails) == 2


def test_after_a_451_halfway_the_rest_are_mailed_and_only_they(client, office):
    everyone = add_members(client, 149)
    for answers in (office.data_answers, office.sender_answers):
        office.mails = []
        answers += [None, "451 try later", "451 try later"]
        run = client.run(chain(tell=notify(), done=end("{{ steps.tell.recipients }}")))
        assert output(run) == office.audience("general") == everyone
        assert [len(mail.recipients) for mail in office.mails] == [100, 50]


def test_an_operators_retry_mails_only_those_who_were_refused(client, office):
    everyone, office.refusals = add_members(client, 2), {"m000@example.com": "550 no such box"}
    run = client.run(chain(tell=notify()))
    assert run.failure.message == (
        "sent only to some: the mail server refuses m000 (550 no such box)"
    )
    office.refusals = {}
    assert state(client.wait(client.retry(run))) == "succeeded"
    assert office.audience("general") == everyone


def test_each_outside_address_gets_a_mail_that_names_nobody_else(client, office):
    add_members(client, 1)
    emails = ["ann@partner.test", "ADA@example.com", "cy@partner.test"]
    tell = notify(to=["ada", "m000"], emails=["{{ input }}"])
    run = client.run(chain(tell=tell, done=end("{{ steps.tell.recipients }}")), emails)
    assert output(run) == ["ada", "m000", *emails]
    assert [(mail["to"], mail.recipients) for mail in office.mails] == [
        ("ada@example.com, m000@example.com", ["ada@example.com", "m000@example.com"]),
        ("ann@partner.test", ["ann@partner.test"]),
        ("cy@partner.test", ["cy@partner.test"]),
    ]
    assert len({mail["message-id"] for mail in office.mails}) == 3


def test_outside_addresses_without_to_mail_no_member_even_if_there_are_none(client, office):
    for emails in ([], [f"a{n}@partner.test" for n in range(100)]):
        assert state(client.run(chain(tell=notify(emails=["{{ input }}"])), emails)) == "succeeded"
        assert [mail["to"] for mail in office.mails] == emails


def test_an_unlisted_domain_is_refused_on_save_and_in_a_run_before_anyone_is_mailed(client, office):
    emails = ["ann@partner.test", "bo@elsewhere.test"]
    with refused("INVALID_ARGUMENT", "mail_domain_refused") as seen:
        client.save(chain(tell=notify(emails=emails)))
    assert "does not list `elsewhere.test`" in seen.message
    run = client.run(chain(tell=notify(to=["ada"], emails=["{{ input }}"])), emails)
    assert (reason(run), office.mails) == ("mail_domain_refused", [])
    assert "RIPRESA_MAIL_DOMAINS does not list `elsewhere.test`" in run.failure.message


def test_a_refused_outside_address_keeps_the_mail_from_no_other_and_alone_is_retried(
    client, office
):
    # A member whose name is that very address is somebody else.
    namesake = {"name": "ann@partner.test", "roles": ["ROLE_VIEWER"], "email": "nat@example.com"}
    client.manage("SaveMember", member=namesake)
    office.refusals = {"ann@partner.test": "452 mailbox full"}
    tell = notify(to=["ann@partner.test"], emails=["ann@partner.test", "cy@partner.test"])
    run = client.run(chain(tell=tell))
    assert "refuses ann@partner.test (452 mailbox full)" in run.failure.message
    assert client.steps(run.id)[1].output_json == (
        '{"recipients":["ann@partner.test","cy@partner.test"]}'
    )
    assert office.audience("general") == ["cy", "nat"]
    office.refusals = {}
    assert state(client.wait(client.retry(run))) == "succeeded"
    assert office.audience("general") == ["ann", "cy", "nat"]


def test_an_undo_mails_outside_addresses_and_a_broken_session_mails_none_twice(client, office):
    sorry = notify(emails=["ann@partner.test", "bo@partner.test", "cy@partner.test"])
    office.sender_answers = [None, None, "421 closing", "421 closed"]
    run = client.run(chain(tell=notify() | {"undo": sorry}, stop={"end": {"fail": "No stock"}}))
    assert reason(client.wait(run)) == "ended_with_failure"
    assert office.audience("general") == ["ada", "ann", "bo", "cy"]


def test_a_flow_reads_how_far_a_mail_got(client, office):
    add_members(client, 1)
    office.refusals = {"m000@example.com": "550 no such box"}
    assert outcome_of(client, to=["m000"]) == ["not_happened", []]
    assert outcome_of(client) == ["happened", ["ada"]]
    office.hangs_up_on_data = True
    assert outcome_of(client, to=["ada"], retry={"attempts": 1}) == ["unknown", []]


@pytest.mark.parametrize("command", ["AUTH", "MAIL"])
def test_a_5xx_at_login_or_to_the_sender_is_final_until_an_operator_retries(
    client, office, command
):
    office.knows_password = command != "AUTH"
    office.sender_answers = ["550 not you"] * 2 * (command == "MAIL")
    told, asked = client.run(chain(tell=notify())), client.run(chain(q=ask()))
    assert (reason(told), "(attempt" in told.failure.message) == ("mail_failed", False)
    assert "not taking mail: 5" in client.when(asked, is_parked_for_good).waiting.last_error
    office.knows_password = True
    assert office.mails == []
    client.retry(asked)
    assert state(client.wait(client.retry(told))) == "succeeded"
    office.received(2)
    assert (office.audience("approval"), office.audience("general")) == (["ada"], ["ada"])


@pytest.mark.parametrize(
    ("subject", "sent"),
    [
        ("disk\r\nBcc: x@y\u2028full\0", "disk Bcc: x@y full"),
        ("è " * 5_000, ("è " * 150)[:299] + "…"),
        ("x" * 300, "x" * 300),
        ("", ""),
        (None, "null"),
        ([1, "a"], '[1,"a"]'),
    ],
    ids=["line breaks", "long", "one word", "empty", "null", "a list"],
)
def test_a_subject_from_data_goes_out_on_one_line(client, office, subject, sent):
    run = client.run(chain(tell=notify(subject="{{ input.it }}")), {"it": subject})
    assert state(run) == "succeeded"
    [mail] = office.mails
    assert (mail["subject"].strip(), mail["bcc"]) == (sent, None)


def test_a_long_encoded_subject_keeps_to_the_lines_that_rfc_2047_allows(client, office):
    subject = "La richiesta di rimborso dell'ordine 12345 è stata approvata dal responsabile"
    client.run(chain(tell=notify(subject=subject)))
    [mail] = office.mails
    lines = f"Subject: {dict(mail.raw_items())['Subject']}".splitlines()
    assert (mail["subject"], max(map(len, lines)) <= 76) == (subject, True)


def test_a_long_mail_arrives_whole(client, office):
    body = "Două rânduri.\n.\n" * 5_000
    client.run(chain(tell=notify(body="{{ input }}")), body)
    assert office.received(1)[0].get_content() == body


def test_runs_park_for_a_connection_lose_nothing_and_starve_no_other(served, client, office):
    office.answering.clear()
    once = notify(retry={"attempts": 1}, subject="{{ run.id }}")
    asked = [client.run(chain(q=ask("{{ run.id }}"))) for _ in range(20)]
    told = [client.run(chain(tell=once), detach=True) for _ in range(20)]

    def parked():
        runs = client.list_runs()
        return [run for run in runs if "waiting for a connection" in run.waiting.last_error]

    until(lambda: len(parked()) == 32)
    assert ({run.waiting.attempts for run in parked()}, len(office.mails)) == ({0}, 8)
    neighbour = served[0].client(organisation="neighbour", email="nat@example.com")
    neighbour.run(chain(tell=notify()), detach=True)
    assert office.received(9)[8].recipients == ["nat@example.com"]

    office.answering.set()
    assert {state(client.wait(run)) for run in told} == {"succeeded"}
    subjects = [mail["subject"].split()[-1] for mail in office.received(41)]
    assert sorted(subjects) == sorted(["News", *(run.id for run in asked + told)])
