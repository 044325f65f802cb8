"""A stack to throw away, and an organisation in it for each test."""

import email.policy
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from email.message import EmailMessage
from pathlib import Path
from typing import Any

from engine_service.api.access import ROLES
from engine_service.store import enrolment
from engine_service.store.tokens import new_secret
from ripresa import Client, Conflict, NotFound, Tls
from ripresa.names import long_name
from ripresa.v1 import admin_service_pb2 as admin_pb
from ripresa_cli.local.stack import NOT_INHERITED, local_stack
from ripresa_cli.output import Problem

_MEMBER = "tester"


class Organisation(ExitStack):
    def __init__(self, stack: "Sandbox", name: str, token: str) -> None:
        super().__init__()
        self.name = name
        self.address = stack.address
        self.token = token
        self.client = self._connect(token)
        self._mail = stack.folder / "mail"
        # A mail's file is named after its time. An earlier test may have mailed the same address.
        self._since = str(time.time_ns())
        self._save_member(_MEMBER, *ROLES)
        self.callback(self._stop_everything)

    def member(self, name: str, *roles: str) -> Client:
        """Adds a member, and gives a client that calls as it."""
        self._save_member(name, *roles)
        return self._connect(self.client.call(admin_pb.CreateTokenRequest(member=name)).secret)

    def mails(self, to: str = _MEMBER) -> list[EmailMessage]:
        """What has been mailed to a member or an outside address so far, oldest first."""
        files = sorted(file for file in self._mail.glob("[0-9]*.eml") if file.name > self._since)
        mails = (
            email.message_from_bytes(f.read_bytes(), policy=email.policy.default) for f in files
        )
        wanted = (self._email(to), to)
        return [m for m in mails if any(each.addr_spec in wanted for each in m["to"].addresses)]

    def _email(self, member: str) -> str:
        return f"{member.replace('@', '=')}@{self.name}.test"

    def _save_member(self, name: str, *roles: str) -> None:
        names: Any = [long_name(admin_pb.Role.DESCRIPTOR, role) for role in roles]
        member = admin_pb.Member(name=name, roles=names, email=self._email(name))
        self.client.call(admin_pb.SaveMemberRequest(member=member))

    def _connect(self, token: str) -> Client:
        return self.enter_context(Client(self.address, token, tls=Tls()))

    def _stop_everything(self) -> None:
        """Leaves no schedule, retry or undo behind that could call the next test's servers."""
        client = self._connect(self.token)  # The test may have closed its own.
        for flow in list(client.flows()):
            client.delete_flow(flow.name)
        for run in list(client.runs(states=["running", "waiting"])):
            with suppress(Conflict, NotFound):
                client.cancel(run, skip_undo=True)


class Sandbox:
    def __init__(self, folder: Path, address: str, owner: Client) -> None:
        # The engine and the worker write to the file `log` in it.
        self.folder = folder
        self.address = address
        self._owner = owner

    def organisation(self) -> Organisation:
        name = f"test-{uuid.uuid4().hex[:12]}"
        request = admin_pb.CreateOrganisationRequest(name=name, admin=_MEMBER)
        return Organisation(self, name, self._owner.call(request).secret)


@contextmanager
def sandbox(folder: Path, environment: Mapping[str, str]) -> Iterator[Sandbox]:
    """Always on a database of its own, in `folder`. `environment` must be meant for this stack."""
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("ab"))
        try:
            local = stack.enter_context(
                local_stack(folder, 0, "", environment, log, keep=NOT_INHERITED)
            )
        except Problem as problem:
            raise Problem(f"{problem.message}\n{(folder / 'log').read_text()}") from None
        enrolment.enrol(local.database_url, "dev", {}, {"owner": (token := new_secret())})
        yield Sandbox(
            folder, local.address, stack.enter_context(Client(local.address, token, tls=Tls()))
        )
