"""A token never changes. Its form makes another like it, after which the old one can be revoked."""

from collections.abc import Mapping
from datetime import UTC, datetime

from aiohttp import web

from ripresa.text import write_duration
from ripresa.v1 import admin_service_pb2 as pb
from ripresa_console.forms import Input
from ripresa_console.page import Page
from ripresa_console.pages.admin.resource import Mistake, Resource

_GRANTS = ("may_act_for", "may_decide_for")


class Tokens(Resource):
    name = "tokens"
    listing, saving, removing = pb.ListTokensRequest, pb.CreateTokenRequest, pb.RevokeTokenRequest
    id_field = "id"
    removed = "revoked"

    async def inputs(self, page: Page, item: pb.Token | None) -> list[Input]:
        connections = page.client.each(pb.ListConnectionsRequest(page_size=200))
        agents = [(each.name, each.name) async for each in connections if each.origin == "pull://"]
        return [
            await self.member_input(page),
            *([self.input(page, "agent", "choice", agents)] if agents else []),
            self.input(page, "description"),
            self.input(page, "lifetime", "name", is_required=True),
            *(self.input(page, grant, "check") for grant in _GRANTS),
        ]

    def values(self, page: Page, item: pb.Token | None) -> dict[str, str]:
        token = item or pb.Token(member=page.request.query.get("member", ""))
        return {grant: "yes" for grant in _GRANTS if getattr(token, grant)} | {
            "member": token.member,
            "agent": token.agent,
            "description": token.description,
            "lifetime": _lifetime_of(item) if item else "90d",
        }

    def request(
        self, name: str, form: Mapping[str, str], item: pb.Token | None
    ) -> pb.CreateTokenRequest:
        if not (form.get("member") or form.get("agent")):
            raise Mistake("member", "no_member")
        return pb.CreateTokenRequest(
            member=form.get("member", ""),
            agent=form.get("agent", ""),
            description=form.get("description", ""),
            lifetime=form["lifetime"],
            may_act_for="may_act_for" in form,
            may_decide_for="may_decide_for" in form,
        )

    def saved(
        self, page: Page, response: pb.CreateTokenResponse, item: pb.Token | None
    ) -> web.Response:
        # Shown in the answer itself. A redirect would need the secret in a URL or a cookie.
        return page.render("admin/secret", resource=self, made=response, replaced=item)

    def removal(self, item: pb.Token) -> pb.RevokeTokenRequest:
        return pb.RevokeTokenRequest(token_id=item.id)

    def may_change(self, page: Page, item: pb.Token | None = None) -> bool:
        return super().may_change(page) and not (item and item.HasField("revoke_time"))

    def title_of(self, item: pb.Token) -> str:
        return " · ".join(filter(None, [item.member or item.agent, item.description]))

    def state_of(self, token: pb.Token) -> str:
        if token.HasField("revoke_time"):
            return "revoked"
        ends = token.HasField("expire_time") and token.expire_time.ToDatetime(UTC)
        return "expired" if ends and ends <= datetime.now(UTC) else "active"


def _lifetime_of(token: pb.Token) -> str:
    if not token.HasField("expire_time"):
        return "never"
    return write_duration(token.expire_time.ToDatetime() - token.create_time.ToDatetime())
