"""Who is calling, and whether they may."""

import asyncio
from collections.abc import Mapping

import msgspec
from async_lru import alru_cache
from google.protobuf.descriptor import MethodDescriptor

from engine_service.core.faults import Fault
from engine_service.store import Store
from engine_service.store.sign_ins import SESSION_PREFIX
from engine_service.store.tokens import AGENT, LINK, Caller
from engine_service.store.webhooks import SLUG_PREFIX, WEBHOOK
from ripresa import options
from ripresa.names import short_names
from ripresa.text import choose_language
from ripresa.v1.admin_service_pb2 import Role
from ripresa.v1.reason_pb2 import Reason

ROLES = short_names(Role.DESCRIPTOR)[1]
# Who has sent one message of a stream, or why they are refused.
Sender = asyncio.Future[Caller | Fault]

_ANYONE = "anyone"
# All who call without a token share the engine as one organisation would. Its id is no real one's,
# nor the 0 that stands for the worker.
STRANGER = Caller(scope=-1, name=_ANYONE, roles=frozenset({_ANYONE}))

# By each word of an RPC's `(callers)` option, the roles that it stands for.
_CALLERS = {name: {name} for name in (*ROLES, "worker", "owner", AGENT, LINK, WEBHOOK, _ANYONE)}
_CALLERS["member"] = set(ROLES)


def _roles_for(method: MethodDescriptor) -> frozenset[str]:
    callers = options.callers_of(method)
    if unknown := set(callers).difference(_CALLERS):
        raise options.Undeclared(
            f"the (callers) of {method.name} has no such word as {min(unknown)!r}"
        )
    return frozenset(role for word in callers for role in _CALLERS[word])


# Who may call each RPC, and who may set the two fields that need more than their RPC does.
PERMISSIONS = {
    **{
        method.name: _roles_for(method)
        for service in options.SERVICES
        for method in service.methods
    },
    "Run.graph": frozenset({"author", "admin"}),
    "GetRun.include_continuation": frozenset({"operator", "admin"}),
}

# Short enough that a revoked token or a withdrawn role stops within a second.
CACHE_SECONDS = 0.5
_LONGEST_TOKEN = 256


def authorise(caller: Caller, action: str) -> None:
    roles = PERMISSIONS[action]
    if roles.isdisjoint(caller.roles):
        needed = (
            f"the {role} role" if role in ROLES else f"the {role}'s token"
            for role in roles - {LINK}
        )
        message = f"{action} needs {' or '.join(sorted(needed))}"
        if caller.via:
            message += f"; {caller.via} cannot use one for {caller.name}"
        raise Fault(Reason.REASON_PERMISSION_DENIED, message)


def needs_token(rpc: str) -> bool:
    return _ANYONE not in PERMISSIONS[rpc]


def invalid_token() -> Fault:
    return Fault(Reason.REASON_TOKEN_INVALID, "the token is unknown, expired or revoked")


class Authenticator:
    def __init__(self, store: Store) -> None:
        async def bearer_of(token: str) -> Caller | None:
            if token.startswith(SLUG_PREFIX):
                return await store.webhooks.caller_at(token)
            if token.startswith(SESSION_PREFIX):
                return await store.sign_ins.bearer_of(token)
            return await store.tokens.bearer_of(token)

        self._bearer_of = alru_cache(maxsize=4_096, ttl=CACHE_SECONDS)(bearer_of)
        self._member = alru_cache(maxsize=4_096, ttl=CACHE_SECONDS)(store.members.get)

    async def caller(self, headers: Mapping[str, str]) -> Caller:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            raise Fault(
                Reason.REASON_TOKEN_MISSING, "send the header `authorization: Bearer TOKEN`"
            )
        # Check the length first, or the cache would keep huge tokens as its keys.
        if len(token) > _LONGEST_TOKEN or (caller := await self._bearer_of(token.strip())) is None:
            raise invalid_token()
        # An empty header counts too: a backend that failed to name someone must not act as itself.
        if (name := headers.get("ripresa-act-for")) is not None:
            caller = await self._acting(caller, name)
        language, trace = language_of(headers), None
        if "traceparent" in headers:
            trace = {name: headers.get(name, "") for name in ("traceparent", "tracestate")}
        if trace or language != caller.language:
            caller = msgspec.structs.replace(caller, language=language, trace=trace)
        return caller

    async def _acting(self, bearer: Caller, name: str) -> Caller:
        """The caller gets the rights that both members have. Deciding needs `may_decide_for`."""
        if not bearer.may_act_for:
            raise Fault(Reason.REASON_PERMISSION_DENIED, "this token may not act for a member")
        theirs = frozenset((await self._member(bearer.organisation_id, name)).roles)
        roles = _implied(bearer.roles) & _implied(theirs) - {"approver"}
        if bearer.may_decide_for and "approver" in theirs:
            roles |= {"approver"}
        return Caller(bearer.scope, name, roles, via=bearer.name)


def language_of(headers: Mapping[str, str]) -> str:
    return choose_language(headers.get("accept-language", ""))


def _implied(roles: frozenset[str]) -> frozenset[str]:
    """These roles, and every other that allows nothing more: `author` implies `starter`."""
    return frozenset(
        role
        for role in ROLES
        if all(not allowed.isdisjoint(roles) for allowed in PERMISSIONS.values() if role in allowed)
    )
