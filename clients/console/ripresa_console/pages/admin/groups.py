from collections.abc import Mapping

from ripresa.v1 import admin_service_pb2 as pb
from ripresa_console.forms import Input, names_in
from ripresa_console.page import Page
from ripresa_console.pages.admin.resource import Resource


class Groups(Resource):
    name = "groups"
    listing, saving, removing = pb.ListGroupsRequest, pb.SaveGroupRequest, pb.DeleteGroupRequest

    async def inputs(self, page: Page, item: pb.Group | None) -> list[Input]:
        return [self.input(page, "members", "lines")]

    def values(self, page: Page, item: pb.Group | None) -> dict[str, str]:
        return {"members": "\n".join(item.members) if item else ""}

    def request(
        self, name: str, form: Mapping[str, str], item: pb.Group | None
    ) -> pb.SaveGroupRequest:
        members = names_in(form.get("members", ""))
        return pb.SaveGroupRequest(group=pb.Group(name=name, members=members))
