from datetime import timedelta

from engine_service.api import requests
from engine_service.api.requests import Paging
from engine_service.core.faults import Fault, quote
from engine_service.core.times import check_duration, put_time, read_duration
from engine_service.store import Store, ids
from engine_service.store.commands import PULL, AgentPool
from engine_service.store.members import no_member
from engine_service.store.tokens import Caller, Grant, Token, new_agent_secret, new_secret
from ripresa.v1 import admin_service_pb2 as pb
from ripresa.v1.reason_pb2 import Reason

USUAL_LIFETIME = timedelta(days=90)
_LIFETIMES = (timedelta(seconds=1), timedelta(days=3_653))


class TokenHandlers:
    _store: Store

    async def create_token(
        self, caller: Caller, request: pb.CreateTokenRequest
    ) -> pb.CreateTokenResponse:
        is_for_agent = bool(request.agent) and caller.scope is not None
        secret = new_agent_secret() if is_for_agent else new_secret()
        add = _add_for_agent if is_for_agent else _add_for_member

        async def work(store: Store) -> Token:
            token = await add(store, caller, request, secret)
            await store.audit.record(caller, "CreateToken", token.id, token)
            return token

        token = await self._store.transaction(work)
        return pb.CreateTokenResponse(token=_describe(token), secret=secret)

    async def list_tokens(
        self, caller: Caller, request: pb.ListTokensRequest
    ) -> pb.ListTokensResponse:
        paging = Paging(request, requests.UUID)
        found = await self._store.tokens.page(
            caller.scope, paging.token or ids.PAST_THE_LAST, paging.count
        )
        page, token = paging.cut(found, lambda each: each.id)
        return pb.ListTokensResponse(tokens=map(_describe, page), next_page_token=token)

    async def revoke_token(
        self, caller: Caller, request: pb.RevokeTokenRequest
    ) -> pb.RevokeTokenResponse:
        id = requests.identifier("token_id", request.token_id, _no_token)

        async def work(store: Store) -> Token:
            if (token := await store.tokens.revoke(caller.scope, id)) is None:
                raise _no_token(id)
            whose = {"agent": token.agent} if token.agent else {"member": token.member}
            await store.audit.record(caller, "RevokeToken", id, whose)
            return token

        return pb.RevokeTokenResponse(token=_describe(await self._store.transaction(work)))


async def _add_for_member(
    store: Store, caller: Caller, request: pb.CreateTokenRequest, secret: str
) -> Token:
    """The owner has no members, and makes a worker's token."""
    may_act_for = request.may_act_for or request.may_decide_for
    if caller.scope is not None:
        member = requests.existing("member", request.member, requests.NAME, no_member)
    elif request.member or request.agent or may_act_for:
        raise Fault(Reason.REASON_PERMISSION_DENIED, "the owner can make only a worker's token")
    else:
        member = "worker"
    description = requests.short_text("description", request.description)
    lifetime = _lifetime(request.lifetime)
    if caller.scope is not None:
        await store.members.get(caller.scope, member)
    grant = Grant(caller.scope, member, description, lifetime, may_act_for, request.may_decide_for)
    return await store.tokens.add(grant, secret)


async def _add_for_agent(
    store: Store, caller: Caller, request: pb.CreateTokenRequest, secret: str
) -> Token:
    if request.member or request.may_act_for or request.may_decide_for:
        message = "an agent's token belongs to no member, and can act for none"
        raise Fault(Reason.REASON_FIELD_CONFLICT, message)
    name = requests.existing("agent", request.agent, requests.NAME, _no_agent)
    description = requests.short_text("description", request.description)
    pool, lifetime = AgentPool(caller.organisation_id, name), _lifetime(request.lifetime)
    if (token := await store.tokens.add_for_agent(pool, description, lifetime, secret)) is None:
        raise _no_agent(name)
    return token


def _lifetime(text: str) -> timedelta | None:
    if text in ("", "never"):
        return None if text else USUAL_LIFETIME
    try:
        return check_duration(read_duration(text), *_LIFETIMES)
    except Fault as fault:
        raise fault.within("lifetime") from None


def _no_agent(name: str) -> Fault:
    message = f"no connection {quote(name)} whose agents call in; save it with the origin {PULL}"
    return Fault(Reason.REASON_CONNECTION_NOT_FOUND, message)


def _no_token(_: str) -> Fault:
    # Not repeated back: someone may have given the secret instead of the id.
    return Fault(Reason.REASON_TOKEN_NOT_FOUND, "no token has this id; ListTokens gives the ids")


def _describe(token: Token) -> pb.Token:
    message = pb.Token(
        id=token.id,
        member=token.member,
        agent=token.agent,
        description=token.description,
        may_act_for=token.may_act_for,
        may_decide_for=token.may_decide_for,
    )
    put_time(message.create_time, token.created_at)
    if token.expires_at:
        put_time(message.expire_time, token.expires_at)
    if token.revoked_at:
        put_time(message.revoke_time, token.revoked_at)
    return message
