"""`ripresa dev` in a shell that was set up for production, and beside another `ripresa dev`."""

import json
import os
import subprocess

import psycopg
import pytest
from google.protobuf.json_format import MessageToJson

from engine_service.store import enrolment, schema
from engine_service.store.members import Member
from engine_service.store.vault import new_key
from ripresa_cli.local.postgres import find_binaries, private_postgres
from ripresa_cli.local.processes import free_port
from ripresa_cli.output import Problem
from tests.support.flows import chain, post
from tests.support.post import PostOffice
from tests.support.rig import new_database
from tests.support.shell import ROOT, Shell
from tests.support.waiting import until

REFUND = ROOT / "examples/refund.yaml"


def dump(url):
    lines = subprocess.check_output([find_binaries() / "pg_dump", url], text=True).splitlines()
    # These lines hold a key that is new each time.
    return [line for line in lines if not line.startswith(("\\restrict", "\\unrestrict"))]


def add_dev(url, secret):
    """What `ripresa dev` writes to a database, where `secret` is its worker's token."""
    schema.migrate(url)
    enrolment.enrol(url, "dev", {secret + "'s member": Member("dev", [])}, {"worker": secret})


def test_dev_leaves_an_installations_database_alone_even_if_it_once_got_in(rig, tmp_path):
    tokens = {"dev": "a", "author": "b", "approver": "c", "worker": "dev's"}
    (tmp_path / "secrets.json").write_text(json.dumps({**tokens, "key": new_key()}))
    add_dev(rig.url, "dev's")
    # A migration would be tried, were the database touched.
    rig.sql("DELETE FROM ripresa.migrations")
    before = dump(rig.url)
    shell = Shell(tmp_path, database_url=rig.url)
    for folder in (".", "new"):
        assert "admin init` set up" in shell("dev", "--data", folder, "--port", 0, status=1)
    assert dump(rig.url) == before


def test_a_database_that_dev_set_up_opens_unless_someone_else_is_running_on_it(postgres):
    url = new_database(postgres.url)

    def opens():
        return [enrolment.other_user(url, secret) is None for secret in ("mine", "another folder")]

    assert opens() == [True, True]
    add_dev(url, "mine")
    assert opens() == [True, True]
    with psycopg.connect(url, application_name="ripresa engine"):
        assert opens() == [True, False]
        enrolment.enrol(url, "acme", {}, {"owner": "the owner's"})
        assert opens() == [False, False]
    until(lambda: opens() == [True, False])


@pytest.fixture
def office():
    yield (office := PostOffice().open())
    office.close()


def test_two_stacks_in_productions_shell_mail_only_if_asked_and_are_told_apart(
    tmp_path, office, mock
):
    server, flow = mock.endpoint(), tmp_path / "call.json"
    flow.write_text(MessageToJson(chain(call=post(server.url, connection="shop"))))
    leaky = Shell(
        tmp_path,
        smtp_url=office.url,
        secret_keys=new_key(),
        metrics_address=office.url.removeprefix("smtp://"),
        tls_cert="/nowhere",
        PGHOSTADDR="127.0.0.1",
        PGOPTIONS="-c default_transaction_read_only=on",
    )
    with (
        leaky.dev() as (_, first),
        leaky.dev("--keep", "RIPRESA_SMTP_URL", data="2") as (_, second),
    ):
        for dev in (first, second):
            shell = Shell(tmp_path, address=dev["address"].replace("127.0.0.1", "localhost"))
            assert shell.json("env") == {"address": dev["address"], "token": dev["tokens"]["dev"]}
        older = Shell(tmp_path, address=first["address"], token=first["tokens"]["dev"])
        older("run", REFUND, "--input", '{"amount": 250}')
        until(lambda: len(older.json("mail")) == 2)
        assert (office.mails, Shell(tmp_path).json("mail")) == ([], [])
        Shell(tmp_path)("run", REFUND, "--input", '{"amount": 250}')
        until(lambda: len(office.mails) == 2)
        assert "not running at" in older("env", "--address", f"127.0.0.1:{free_port()}", status=1)
        origin = server.url.rpartition("/")[0]
        older("admin", "save-connection", "shop", origin, "--credential", "X-Key=the secret")
    # What was sealed there opens in a shell without production's key.
    with (clean := Shell(tmp_path)).dev():
        assert "succeeded" in clean("run", flow)


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("secrets.json", '{"dev": "cut sho', "secrets.json is damaged"),
        ("secrets.json", '{"api_key": "x"}', "secrets.json is damaged"),
        ("postgres/init.sql", "", "postgres/PG_VERSION: No such file"),
        ("postgres/PG_VERSION", "9.6\n", "postgres is not the data of `ripresa dev`"),
        ("mail", "", "mail: File exists"),
    ],
)
def test_a_file_in_the_way_of_the_data_is_named_and_left_as_it_is(tmp_path, name, text, says):
    (file := tmp_path / name).parent.mkdir(exist_ok=True)
    file.write_text(text)
    assert says in Shell(tmp_path)("dev", "--data", ".", "--port", 0, status=1)
    assert file.read_text() == text


def test_dev_gives_up_on_another_programs_cluster(tmp_path):
    with private_postgres(tmp_path) as server, psycopg.connect(server.url) as connection:
        connection.execute("ALTER ROLE ripresa NOLOGIN")
    with (tmp_path / "postgres/postgresql.conf").open("a") as settings:
        settings.write("port = 5433\n")
    said = Shell(tmp_path)("dev", "--data", ".", "--port", 0, status=1)
    assert "postgres is not the data of `ripresa dev`" in said
    assert "not permitted to log in" in said


@pytest.mark.skipif(os.geteuid() != 0, reason="only root changes the owner of the data")
def test_root_does_not_take_over_another_users_cluster(postgres, tmp_path):
    (data := tmp_path / "postgres").mkdir()
    with psycopg.connect(postgres.url) as connection:
        (data / "PG_VERSION").write_text(str(connection.info.server_version // 10_000))
    with pytest.raises(Problem, match="do not belong to"), private_postgres(tmp_path):
        pass
    assert data.stat().st_uid == 0
