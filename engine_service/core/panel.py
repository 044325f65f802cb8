"""An approval's panel: who may decide it, and how that changes.

An approval names members and groups, in its list `eligible`. From that and the directory:

- A *decider* holds one vote. That is each approver who is named, or is in a named group now.
- A decider's stand-in may cast that vote. The stand-in's own may not, so there are no chains.
- Whoever has voted, or has been voted for, is *done*: they cast no other vote, and nobody casts
  one for them. So a quorum of two is always two people, and two deciders.
- Those whom `four_eyes` shuts out, and those whom an admin has taken off, are *barred*: they are no
  deciders and no stand-ins.
- An admin gains no vote by a reassignment of their own, through a group or as a stand-in.

The statement that counts votes knows none of this. It counts one vote from each member who is
named in `eligible`, as engines of the first release do. So `eligible` never names a member who is
barred or has been voted for, and anyone else is put there by `admit`, in their vote's transaction.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice
from typing import Literal

from msgspec import Struct

from engine_service.core import limits
from engine_service.core.faults import Fault, quote
from engine_service.core.people import Directory, is_group, members_in
from ripresa.text import clip
from ripresa.v1.reason_pb2 import Reason

_FOUR_EYES = "four eyes: never the flow's author, or the run's starter or mover"


class Escalation(Struct):
    at: datetime
    to: list[str]


class Change(Struct, omit_defaults=True):
    kind: Literal["escalated", "reassigned", "stood_in", "shut_out"]
    at: datetime
    # For `stood_in`: the decider who was voted for, and the stand-in.
    removed: list[str] = []
    added: list[str] = []
    actor: str = ""
    via: str = ""
    comment: bytes = b""


class Amendments(Struct, omit_defaults=True):
    """What an approval keeps if it is more than a fixed list of members. Stored by these names."""

    # Those still to come, earliest first.
    escalations: list[Escalation] = []
    changes: list[Change] = []
    # Whom `four_eyes` shuts out because the run was moved.
    involved: list[str] = []
    # `Panel.listed` when this was last written, which is the record once the approval is settled.
    listed: list[str] = []

    @property
    def voted_for(self) -> dict[str, str]:
        """By each stand-in who has voted, for whom."""
        return {each.added[0]: each.removed[0] for each in self.changes if each.kind == "stood_in"}

    @property
    def taken_off(self) -> set[str]:
        names: set[str] = set()
        for change in self.changes:
            if change.kind == "reassigned":
                names = names.union(change.removed).difference(change.added)
        return names

    def times_added(self, name: str) -> int:
        return sum(each.kind == "reassigned" and name in each.added for each in self.changes)

    def added_by(self, member: str) -> set[str]:
        own = (each for each in self.changes if member in (each.actor, each.via))
        return {name for each in own if each.kind == "reassigned" for name in each.added}


@dataclass
class Panel:
    """After a change, its `eligible` and `amendments` are to be stored."""

    eligible: list[str]
    quorum: int
    voters: Collection[str]
    # Whom `four_eyes` shuts out for starting the run or saving its flow.
    authors: Collection[str]
    amendments: Amendments
    directory: Directory

    # How it stands

    @property
    def open_votes(self) -> dict[str, str]:
        """By each member who can vote now, whose vote that would be. Their own comes first."""
        deciders = self._deciders()
        votes = {name: name for name in deciders}
        unable = self._barred | self._done
        for name, stand_in in self.directory.stand_ins.items():
            if (
                name in deciders
                and stand_in in self.directory.approvers
                and stand_in not in unable
                and not self._has_added(stand_in, name, deciders[name])
            ):
                votes.setdefault(stand_in, name)
        return votes

    @property
    def most_votes(self) -> int:
        """If every decider approves, those whom an escalation is to add too."""
        return len(self.voters) + sum(1 for _ in self._deciders_to_come())

    @property
    def is_stuck(self) -> bool:
        missing = max(self.quorum - len(self.voters), 0)
        return len(list(islice(self._deciders_to_come(), missing))) < missing

    @property
    def listed(self) -> list[str]:
        """For callers: all who are named or are deciders, whether or not they have voted."""
        voted_for = self.amendments.voted_for
        named = (voted_for.get(name, name) for name in members_in(self.eligible))
        return list(dict.fromkeys([*named, *self._deciders()]))

    @property
    def without_role(self) -> list[str]:
        """Those who are named and have not voted, and have been deleted or lost the role."""
        able = self._done.union(self.directory.approvers)
        return [name for name in members_in(self.eligible) if name not in able]

    @property
    def ballots(self) -> list[str]:
        """The names under which it is found for an inbox, and who is to have mail about it."""
        return list({*self.eligible, *self.open_votes}.difference(self.voters))

    def refusal(self, member: str) -> Fault:
        """Why a member who has not voted has no open vote."""
        for stand_in, name in self.amendments.voted_for.items():
            if name == member:
                message = f"{stand_in} has approved as {member}'s stand-in, and a vote is final"
                return Fault(Reason.REASON_VOTE_CAST, message)
        for name in self.voters:
            if self.directory.stand_ins.get(name) == member and member not in self._barred:
                message = f"{name} has approved, and shares one vote with the stand-in {member}"
                return Fault(Reason.REASON_VOTE_CAST, message)
        message = f"{member} is not among those who were asked: {', '.join(self.eligible)}"
        rule = f" ({_FOUR_EYES})" if self.authors else ""
        return Fault(Reason.REASON_NOT_ELIGIBLE, clip(message, 400) + rule)

    # Changes

    def add(self, names: Iterable[str]) -> list[str]:
        """Names each group, and each member who could vote. Gives those that were not named yet."""
        left_out = self._barred.union(self._done, self.eligible)
        added = [
            name
            for name in names
            if (name in self.directory.approvers or is_group(name)) and name not in left_out
        ]
        self.eligible = [*self.eligible, *added]
        return added

    def escalate(self, now: datetime) -> None:
        """Carries out the escalations that are due."""
        escalations = self.amendments.escalations
        while escalations and escalations[0].at <= now:
            added = self.add(escalations.pop(0).to)
            self.amendments.changes.append(Change("escalated", now, added=added))

    def admit(self, member: str, now: datetime) -> None:
        """Names a member who has an open vote, and is about to cast it."""
        if (decider := self.open_votes[member]) != member:
            self.amendments.changes.append(Change("stood_in", now, [decider], [member]))
        named = [member if name == decider else name for name in self.eligible]
        self.eligible = named if member in named else [*named, member]

    def reassign(self, change: Change) -> bool:
        """False if it is so already. After a refusal the panel is not to be stored."""
        if own := {change.actor, change.via}.intersection(change.added):
            raise handover_refused(f"{own.pop()} cannot reassign an approval to themselves")
        if self._is_repeat(change):
            return False
        self._check_reassignment(change.removed, change.added)
        change.added = [name for name in change.added if name not in self.eligible]
        if not (change.removed or change.added):
            return False
        was_stuck = self.is_stuck
        self.amendments.changes.append(change)
        self._take_out(change.removed)
        self.add(change.added)
        if self.is_stuck and not was_stuck:
            message = f"that would leave {self.most_votes} for a quorum of {self.quorum}"
            raise Fault(Reason.REASON_QUORUM_UNREACHABLE, message)
        return True

    def shut_out(self, involved: Collection[str], actor: str, via: str, now: datetime) -> list[str]:
        """For a move of the run under `four_eyes`. Gives those who were listed until now."""
        lost = sorted(set(involved).intersection([*self.listed, *self.voters]))
        self.amendments.involved = sorted({*self.amendments.involved, *involved})
        if lost:
            self._take_out(lost)
            self.amendments.changes.append(Change("shut_out", now, lost, actor=actor, via=via))
        return lost

    def has_had_a_say(self, member: str) -> bool:
        return member in self._done

    # The rules

    @property
    def _done(self) -> set[str]:
        voted_for = self.amendments.voted_for
        return {*self.voters, *voted_for, *voted_for.values()}

    @property
    def _barred(self) -> set[str]:
        return self.amendments.taken_off.union(self.authors, self.amendments.involved)

    def _deciders_by_name(self, names: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Each decider who is not done, once with each of these names that makes them one."""
        unable = self._barred | self._done
        admins = {name for each in self.amendments.changes for name in (each.actor, each.via)}
        for name in names:
            for member in self.directory.approvers_named(name):
                is_own_doing = member in admins and name in self.amendments.added_by(member)
                if member not in unable and not is_own_doing:
                    yield member, name

    def _deciders(self) -> dict[str, list[str]]:
        deciders: dict[str, list[str]] = {}
        for member, name in self._deciders_by_name(self.eligible):
            deciders.setdefault(member, []).append(name)
        return deciders

    def _deciders_to_come(self) -> Iterator[str]:
        """Those of today and of the escalations, one by one, as a few are usually enough."""
        seen: set[str] = set()
        taken_off = self.amendments.taken_off
        later = (name for each in self.amendments.escalations for name in each.to)
        for member, name in self._deciders_by_name(chain(self.eligible, later)):
            if member not in seen and name not in taken_off:
                seen.add(member)
                yield member

    def _has_added(self, admin: str, decider: str, names: Collection[str]) -> bool:
        """Whether they added the decider, or all of these names, which make them one."""
        added = self.amendments.added_by(admin)
        return decider in added or added.issuperset(names)

    def _is_repeat(self, change: Change) -> bool:
        """Whether this reassignment has been made, and still holds."""
        removed, added = set(change.removed), set(change.added)
        earlier = (each for each in self.amendments.changes if each.kind == "reassigned")
        return (
            self.amendments.taken_off.issuperset(removed)
            and added.issubset(self.eligible)
            and any(removed == set(each.removed) and added >= set(each.added) for each in earlier)
        )

    def _take_out(self, names: Collection[str]) -> None:
        self.eligible = [name for name in self.eligible if name not in names]

    def _check_reassignment(self, removed: Sequence[str], added: Sequence[str]) -> None:
        so_far = sum(each.kind == "reassigned" for each in self.amendments.changes)
        if so_far >= limits.REASSIGNMENTS:
            raise handover_refused(f"an approval can be reassigned {limits.REASSIGNMENTS} times")
        done, named = self._done, {*self.eligible, *self.listed}
        for name in (*removed, *added):
            if name in done:
                message = f"{name}'s vote has been cast, and a vote is final"
                raise Fault(Reason.REASON_VOTE_CAST, message)
        taken_off = self.amendments.taken_off
        for name in removed:
            # Or two admins who each hand on the same vote would make two of it.
            if name in taken_off:
                raise handover_refused(f"{name} has been taken off already")
            if name not in named:
                raise handover_refused(f"{quote(name)} is not among those who were asked")
        for name in members_in(added):
            if name not in self.directory.approvers:
                raise lacks_role(name)
            if name in self.authors or name in self.amendments.involved:
                raise handover_refused(f"{name} is shut out ({_FOUR_EYES})")


def final_vote(member: str) -> Fault:
    return Fault(Reason.REASON_VOTE_CAST, f"{member} has approved, and a vote is final")


def handover_refused(why: str) -> Fault:
    return Fault(Reason.REASON_HANDOVER_REFUSED, why)


def lacks_role(member: str) -> Fault:
    return handover_refused(f"{member} cannot decide without the `approver` role")
