"""Members and groups, as flows and approvals name them."""

from collections.abc import Iterable

from msgspec import Struct

from engine_service.core.faults import quote

# No member's name has a colon, so a list of names can hold both.
GROUP = "group:"


def is_group(name: str) -> bool:
    return name.startswith(GROUP)


def members_in(names: Iterable[str]) -> list[str]:
    return [name for name in names if not is_group(name)]


def groups_in(names: Iterable[str]) -> list[str]:
    """Without their `group:`."""
    return [name.removeprefix(GROUP) for name in names if is_group(name)]


def no_address_in(group: str) -> str:
    return f"nobody in the group {quote(group)} has a mail address"


class Directory(Struct):
    """The members of an organisation who hold the `approver` role, at one moment.

    It may have only those who matter to the approvals at hand.
    """

    # By name, whether each has a mail address.
    approvers: dict[str, bool]
    # By `group:NAME`, those of them who are in it.
    groups: dict[str, list[str]] = {}
    # By name, the stand-in of each who has one now.
    stand_ins: dict[str, str] = {}

    def approvers_named(self, name: str) -> list[str]:
        """Those whom a member's or a group's name stands for."""
        return [name] if name in self.approvers else self.groups.get(name, [])

    def names_that_reach(self, member: str) -> list[str]:
        """An approval that this member can decide names one of these."""
        members = [member, *(each for each, other in self.stand_ins.items() if other == member)]
        groups = (name for name, group in self.groups.items() if not set(members).isdisjoint(group))
        return [*members, *groups]
