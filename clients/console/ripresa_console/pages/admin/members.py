from collections.abc import Mapping

import ripresa
from ripresa.names import short_names
from ripresa.v1 import admin_service_pb2 as pb
from ripresa_console.forms import Input
from ripresa_console.page import Page
from ripresa_console.pages.admin.resource import Mistake, Resource
from ripresa_console.words import LANGUAGE_NAMES

_ROLES = short_names(pb.Role.DESCRIPTOR)[1]
# The role of each box in the form.
_BOXES = {f"roles-{number}": role for number, role in enumerate(_ROLES)}


class Members(Resource):
    name = "members"
    listing, saving, removing = pb.ListMembersRequest, pb.SaveMemberRequest, pb.DeleteMemberRequest

    async def find(self, page: Page, id: str) -> pb.Member | None:
        try:
            member: pb.Member = (await page.client.call(pb.GetMemberRequest(name=id))).member
        except ripresa.NotFound:
            return None
        return member

    async def inputs(self, page: Page, item: pb.Member | None) -> list[Input]:
        roles = [(role, f"{role}: {page.words['role'][role]}") for role in _ROLES]
        return [
            self.input(page, "roles", "choices", roles),
            self.input(page, "email", "name"),
            self.input(page, "locale", "choice", LANGUAGE_NAMES.items(), is_required=True),
        ]

    def values(self, page: Page, item: pb.Member | None) -> dict[str, str]:
        member = item or pb.Member(roles=[pb.ROLE_VIEWER], locale=page.language)
        ticked = {box: role for box, role in _BOXES.items() if role in self.roles_of(member)}
        return ticked | {"email": member.email, "locale": member.locale}

    def request(
        self, name: str, form: Mapping[str, str], item: pb.Member | None
    ) -> pb.SaveMemberRequest:
        member = pb.Member(name=name, email=form.get("email", ""), locale=form["locale"])
        member.roles.extend(
            pb.Role.ValueType(_ROLES[role]) for box, role in _BOXES.items() if box in form
        )
        if not member.roles:
            raise Mistake("roles", "no_role")
        return pb.SaveMemberRequest(member=member)

    def roles_of(self, member: pb.Member) -> list[str]:
        return [role for role, number in _ROLES.items() if number in member.roles]
