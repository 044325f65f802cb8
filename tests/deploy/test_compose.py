"""Each service of compose.yaml, from the image, with the settings that Compose works out for it."""

import contextlib
import json

import ripresa
from tests.deploy.containers import USER, decide_from_a_mail, run
from tests.support.post import PostOffice
from tests.support.shell import ROOT
from tests.support.site import Visitor


def test_the_services_decide_an_approval_from_its_mail(containers, database_url, tmp_path):
    def service(name):
        (file := tmp_path / ".env").write_text("".join(f"{n}={v}\n" for n, v in secrets.items()))
        options = ["--env-file", file, "config", "--format=json"]
        found = json.loads(run("docker-compose", *options, cwd=ROOT / "deploy"))["services"][name]
        if "RIPRESA_DATABASE_URL" in found["environment"]:
            found["environment"]["RIPRESA_DATABASE_URL"] = database_url
        return found

    def admin(*arguments):
        command = [*containers.entrypoint, "admin", *arguments]
        return containers.run(command, service("engine")["environment"]).strip()

    office = containers.enter_context(contextlib.closing(PostOffice().open()))
    # The steps at the top of the file.
    secrets = {"POSTGRES_PASSWORD": "unused", "SMTP_URL": office.url, "MAIL_FROM": "a@example.com"}
    secrets["SECRET_KEYS"] = admin("new-key")
    secrets["CONSOLE_KEY"] = admin("new-key")
    tokens = json.loads(admin("init", "acme", "--json"))
    secrets["WORKER_TOKEN"] = tokens["worker"]
    for found in map(service, ("engine", "worker", "console")):
        [port] = [each["target"] for each in found.get("ports", ())] or [None]
        containers.start(found["command"], found["environment"], port=port)

    engine = service("engine")
    containers.run(engine["healthcheck"]["test"][1:], engine["environment"])
    with ripresa.Client("127.0.0.1:7477", tokens["admin"]) as client:
        decide_from_a_mail(client, office, "http://localhost:7478")
    assert Visitor("http://localhost:7478", tokens["admin"]).get("/runs").status == 200
    assert containers.users() == {USER}
