from collections.abc import Mapping

from ripresa.v1 import sign_in_service_pb2 as pb
from ripresa_console.forms import Input
from ripresa_console.page import Page
from ripresa_console.pages.admin.resource import Resource


class Identities(Resource):
    name = "identities"
    listing = pb.ListIdentitiesRequest
    saving, removing = pb.LinkIdentityRequest, pb.UnlinkIdentityRequest
    id_field = "subject"
    can_be_edited = False

    async def inputs(self, page: Page, item: pb.Identity | None) -> list[Input]:
        return [
            await self.member_input(page, is_required=True),
            self.input(page, "subject", "name", is_required=True),
            self.input(page, "issuer", "name"),
        ]

    def values(self, page: Page, item: pb.Identity | None) -> dict[str, str]:
        # Never the subject: a link from a stranger could then offer an admin their account.
        return {"member": page.request.query.get("member", "")}

    def request(
        self, name: str, form: Mapping[str, str], item: pb.Identity | None
    ) -> pb.LinkIdentityRequest:
        fields = {field: form.get(field, "") for field in ("member", "issuer", "subject")}
        return pb.LinkIdentityRequest(identity=pb.Identity(**fields))

    def removal(self, item: pb.Identity) -> pb.UnlinkIdentityRequest:
        return pb.UnlinkIdentityRequest(identity=item)

    def id_of(self, item: pb.Identity) -> str:
        return f"{item.member} {item.issuer} {item.subject}"

    def title_of(self, item: pb.Identity) -> str:
        return f"{item.member} · {item.subject}"
