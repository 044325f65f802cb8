"""deploy/ and the manual name only what the product has."""

import re
from pathlib import Path

import pytest
import typer
import yaml

from ripresa.tls import Tls
from ripresa_cli.main import app

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
RIPRESA = typer.main.get_command(app)
VARIABLE = re.compile(r"RIPRESA_[A-Z_]+")


def deploy_text():
    files = [DEPLOY / "Dockerfile", *DEPLOY.rglob("*.yaml"), *DEPLOY.glob("*.py")]
    return "\n".join(file.read_text() for file in files)


def settings_of(command):
    return {each.envvar for each in RIPRESA.commands[command].params if each.envvar}


@pytest.fixture
def client_tls(monkeypatch):
    """The variables that `Tls` asks for. They have no flags."""
    asked = set()

    class Spy(dict):
        def get(self, name, default=None):
            asked.add(name)
            return default

    with monkeypatch.context() as patch:
        patch.setattr("os.environ", Spy())
        Tls.from_environment()
    return asked


def containers():
    """Each of ours: its arguments, its variables, and whether it runs the probe."""
    for service in yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values():
        if service["image"] == "ripresa":
            yield service["command"], set(service["environment"]), "healthcheck" in service
    for file in (DEPLOY / "kubernetes").glob("*.yaml"):
        for document in yaml.safe_load_all(file.read_text()):
            if document["kind"] == "Deployment":
                for each in document["spec"]["template"]["spec"]["containers"]:
                    names = {variable["name"] for variable in each["env"]}
                    yield each["args"], names, "readinessProbe" in each


def test_each_container_sets_what_its_command_needs_and_nothing_that_it_ignores(client_tls):
    found = list(containers())
    assert sorted(args for args, _, _ in found) == sorted([["engine"], ["worker"], ["console"]] * 2)
    for [command], names, is_probed in found:
        read = settings_of(command) | (client_tls if command != "engine" or is_probed else set())
        required = {each.envvar for each in RIPRESA.commands[command].params if each.required}
        assert required <= set(filter(VARIABLE.fullmatch, names)) <= read


def test_every_variable_in_deploy_is_read(client_tls):
    read = settings_of("engine") | settings_of("worker") | settings_of("console") | client_tls
    assert set(VARIABLE.findall(deploy_text())) <= read


def test_every_command_in_deploy_exists():
    lines = re.findall(
        r'(?:`ripresa |compose run .*?engine |^CMD \[")([a-z -]+)', deploy_text(), re.M
    )
    assert len(lines) >= 5
    for line in lines:
        command, words = RIPRESA, line.split()
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        flags = {flag for each in command.params for flag in each.opts}
        assert {word for word in words if word.startswith("--")} <= flags


def test_the_alerts_use_only_metrics_that_exist_and_the_manual_lists_them_all():
    source = (ROOT / "engine_service/telemetry/prometheus.py").read_text()
    defined = re.findall(r'(Counter|Gauge|Histogram)\(\s*"(\w+)"', source)
    endings = {"Counter": ["_total"], "Gauge": [""], "Histogram": ["_bucket", "_count", "_sum"]}
    series = {name + ending for kind, name in defined for ending in endings[kind]}
    used = set(re.findall(r"ripresa_\w+", (DEPLOY / "alerts.yaml").read_text()))
    assert used
    assert used <= series
    manual = (ROOT / "docs/operations.md").read_text()
    assert [name for _, name in defined if f"`{name}" not in manual] == []


@pytest.mark.parametrize("command", ["engine", "worker", "console"])
def test_every_setting_is_in_the_manual(command, client_tls):
    listed = VARIABLE.findall((ROOT / "docs/reference/settings.md").read_text())
    assert settings_of(command) | client_tls <= set(listed)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_resolves(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
