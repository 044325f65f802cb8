"""What a graph needs from outside itself: other flows, members, connections and mail domains."""

import graphlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Protocol

from engine_service.core import limits
from engine_service.core.addresses import MailDomains
from engine_service.core.faults import Fault, quote
from engine_service.core.findings import Findings
from engine_service.core.nodes.action import Action, too_long_to_dial
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import Node
from engine_service.core.nodes.notify import Notify
from engine_service.core.nodes.subflow import Subflow
from engine_service.core.pacing import pace
from engine_service.core.people import GROUP, is_group, no_address_in
from engine_service.core.times import ZERO
from ripresa.text import clip
from ripresa.v1.reason_pb2 import Reason

# A graph that names more has the rest looked up only when their nodes are visited.
_MEMBERS_CHECKED = 10_000
# The fields that name a connection: what kind, how its origin begins, and the reason if it is not.
_CONNECTIONS = {
    "http.connection": ("HTTP", ("http",), Reason.REASON_CONNECTION_NOT_FOUND),
    "action.server": ("agent", ("grpc", "pull"), Reason.REASON_SERVER_NOT_FOUND),
}


class Callee(NamedTuple):
    flow: str
    # 0 for the newest.
    version: int = 0


class Member(Protocol):
    roles: list[str]
    email: str


# For each flow that exists, the flows that it calls by a fixed name.
Calls = Mapping[Callee, Sequence[Callee]]


@dataclass(frozen=True)
class Ties:
    flow: str
    calls: list[tuple[Subflow, Callee]]
    # Each with the id of its node, and its field. Groups are among the members.
    members: list[tuple[str, str, str]]
    connections: list[tuple[str, str, str]]
    emails: list[tuple[str, str, str]]
    # Of the `action` nodes whose timeout is too long for an agent that is dialled: id and field.
    slow_actions: set[tuple[str, str]]

    @classmethod
    def of(cls, flow: str, nodes: dict[str, Node], fields: dict[str, Fields]) -> "Ties":
        calls = [
            (call, Callee(call.fixed_flow, call.version))
            for node in nodes.values()
            for call in (node, node.undo)
            if isinstance(call, Subflow) and call.fixed_flow
        ]
        members = (
            (id, field, name) for id, each in fields.items() for name, field in each.members.items()
        )
        connections = [
            (id, field, name)
            for id, each in fields.items()
            for field, name in each.names.items()
            if field.removeprefix("undo.") in _CONNECTIONS
        ]
        emails = [
            (each.id, field, address)
            for node in nodes.values()
            for each in (node, node.undo)
            if isinstance(each, Notify)
            for address, field in each.fixed_emails.items()
        ]
        slow_actions = {
            (each.id, f"{each.path}.server")
            for node in nodes.values()
            for each in (node, node.undo)
            if isinstance(each, Action) and (each.fixed_timeout or ZERO) > limits.EFFECT_TIMEOUT
        }
        return cls(
            flow, calls, list(islice(members, _MEMBERS_CHECKED)), connections, emails, slow_actions
        )

    @property
    def callees(self) -> list[Callee]:
        return list(dict.fromkeys(callee for _, callee in self.calls))

    def check_groups(self, groups: Mapping[str, Sequence[Member]], findings: Findings) -> None:
        for node_id, field, name in self.members:
            pace()
            if not is_group(name):
                continue
            if (members := groups.get(group := name.removeprefix(GROUP))) is None:
                findings.error(
                    Reason.REASON_GROUP_NOT_FOUND, node_id, field, f"no group {quote(group)}"
                )
            elif not field.startswith("approval."):
                if not any(member.email for member in members):
                    findings.warning(
                        Reason.REASON_MAIL_FAILED, node_id, field, no_address_in(group)
                    )
            elif not any("approver" in member.roles for member in members):
                message = f"nobody in the group {quote(group)} holds the `approver` role"
                findings.warning(Reason.REASON_NOT_ELIGIBLE, node_id, field, message)

    def check_members(self, members: Mapping[str, Member], findings: Findings) -> None:
        for node_id, field, name in self.members:
            pace()
            if is_group(name):
                continue
            if name not in members:
                message = f"no member {quote(name)}"
                findings.error(Reason.REASON_MEMBER_NOT_FOUND, node_id, field, message)
            elif field.startswith("approval.") and "approver" not in members[name].roles:
                message = f"{quote(name)} cannot decide without the `approver` role"
                findings.warning(Reason.REASON_NOT_ELIGIBLE, node_id, field, message)
            elif field.startswith(("notify.", "undo.notify.")) and not members[name].email:
                message = f"{quote(name)} has no mail address"
                findings.warning(Reason.REASON_MAIL_FAILED, node_id, field, message)

    def check_emails(self, domains: MailDomains, findings: Findings) -> None:
        for node_id, field, address in self.emails:
            pace()
            try:
                domains.check(address)
            except Fault as fault:
                findings.error(fault.reason, node_id, field, fault.message)

    def check_connections(self, origins: Mapping[str, str], findings: Findings) -> None:
        """A missing one is only a warning, as a flow may well be saved before its connections."""
        for node_id, field, name in self.connections:
            kind, schemes, reason = _CONNECTIONS[field.removeprefix("undo.")]
            if not origins.get(name, "").startswith(schemes):
                message = f"no {kind} connection {quote(name)}"
                if name in origins:
                    message += "; the one of that name is of the other kind"
                findings.warning(reason, node_id, field, message)
            elif (node_id, field) in self.slow_actions and origins[name].startswith("grpc"):
                fault = too_long_to_dial(name)
                findings.error(
                    fault.reason, node_id, field.replace("server", "timeout"), fault.message
                )

    def check_calls(self, known: Calls, findings: Findings, *, is_all: bool) -> None:
        """`is_all` says that a flow which is not known does not exist."""
        callers = _callers(self.flow, known) if self.calls else []
        # Under one node for each callee: the others would only say the same.
        for callee, node in {callee: node for node, callee in reversed(self.calls)}.items():
            chain, add, reason = cycle_through([self.flow], callee, known), findings.error, None
            if chain:
                reason, message = Reason.REASON_SUBFLOW_CYCLE, _goes_round(chain)
            elif len(chain := [self.flow, *_longest(callee, known, limits.CHAIN)]) > limits.CHAIN:
                reason, message = Reason.REASON_SUBFLOW_TOO_DEEP, _too_deep(chain)
            elif len(chain := [*callers, *chain]) > limits.CHAIN:
                add = findings.warning
                reason, message = Reason.REASON_SUBFLOW_TOO_DEEP, _too_deep(chain)
            elif is_all and callee not in known:
                add, chain = findings.warning, []
                reason, message = Reason.REASON_SUBFLOW_NOT_FOUND, not_found(callee).message
            if reason:
                add(reason, node.id, f"{node.path}.flow", message).chain.extend(chain[:20])


def check_descent(chain: Sequence[str], callee: Callee, known: Calls) -> None:
    """The same two limits at run time. `known` is needed only when the chain is full."""
    if callee.flow in chain or len(chain) >= limits.CHAIN:
        if cycle := cycle_through(chain, callee, known):
            raise Fault(Reason.REASON_SUBFLOW_CYCLE_AT_RUN, _goes_round(cycle))
        raise Fault(Reason.REASON_SUBFLOW_TOO_DEEP_AT_RUN, _too_deep([*chain, callee.flow]))


def not_found(callee: Callee) -> Fault:
    which = f"version {callee.version} of " if callee.version else ""
    return Fault(Reason.REASON_SUBFLOW_NOT_FOUND, f"no {which}flow {quote(callee.flow)}")


def cycle_through(chain: Sequence[str], callee: Callee, known: Calls) -> list[str]:
    """A way on from `chain` through `callee` that meets a flow twice, if there is one."""
    paths, queue = {callee: [*chain, callee.flow]}, [callee]
    for at in queue:
        pace()
        if at.flow in paths[at][:-1]:
            return paths[at]
        for below in known.get(at, ()):
            if below not in paths:
                paths[below] = [*paths[at], below.flow]
                queue.append(below)
    try:
        graphlib.TopologicalSorter({at: known.get(at, ()) for at in paths}).prepare()
    except graphlib.CycleError as error:
        first, *rest = reversed(error.args[1])
        return [*paths[first], *(each.flow for each in rest)]
    return []


def _longest(callee: Callee, known: Calls, most: int) -> list[str]:
    level = {callee: [callee.flow]}
    for _ in range(most - 1):
        below = {
            each: [*path, each.flow] for at, path in level.items() for each in known.get(at, ())
        }
        if not below:
            break
        level = below
    return next(iter(level.values()))


def _callers(flow: str, known: Calls) -> list[str]:
    """The longest chain that leads down to a flow's newest version, as far as matters."""
    level: dict[Callee, list[str]] = {Callee(flow): []}
    for _ in range(limits.CHAIN - 1):
        above = {
            at: [at.flow, *level[below]]
            for at, callees in known.items()
            for below in callees
            if below in level and at.flow != flow
        }
        if not above:
            break
        level = above
    return next(iter(level.values()))


def _goes_round(chain: Sequence[str]) -> str:
    return f"a flow reaches itself: {clip(' → '.join(chain), 300)}"


def _too_deep(chain: Sequence[str]) -> str:
    return f"a chain may have {limits.CHAIN} flows: {clip(' → '.join(chain), 300)}"
