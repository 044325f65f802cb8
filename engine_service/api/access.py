"""Who is calling, and whether they may."""

from async_lru import alru_cache

from engine_service.core.faults import Fault
from engine_service.store.access import Access, Caller
from ripresa.v1.reason_pb2 import Reason

ROLES = ("viewer", "starter", "author", "operator", "approver", "admin")

_EVERY_MEMBER = frozenset(ROLES)
_AUTHORS = frozenset({"author", "admin"})
_OPERATORS = frozenset({"operator", "admin"})

# By RPC, or by RPC and field. What is not here, nobody may do.
PERMISSIONS: dict[str, frozenset[str]] = {
    "Run": _AUTHORS | {"starter"},
    "Run.graph": _AUTHORS,
    "Resume": _OPERATORS | {"worker"},
    "Abandon": _OPERATORS | {"worker"},
    "Validate": _EVERY_MEMBER,
    "SaveFlow": _AUTHORS,
    "GetFlow": _EVERY_MEMBER,
    "GetRun": _EVERY_MEMBER,
    "GetRun.include_continuation": _OPERATORS,
    "WaitRun": _EVERY_MEMBER,
    "ListSteps": _EVERY_MEMBER,
    "GetApproval": _EVERY_MEMBER,
    "Decide": frozenset({"approver"}),
}


def authorise(caller: Caller, action: str) -> None:
    roles = PERMISSIONS.get(action, frozenset())
    if roles.isdisjoint(caller.roles):
        message = f"{action} needs one of these roles: {', '.join(sorted(roles))}"
        raise Fault(Reason.REASON_PERMISSION_DENIED, message)


class Authenticator:
    def __init__(self, access: Access) -> None:
        # Short enough that a revoked token stops within a second.
        self._bearer_of = alru_cache(maxsize=4_096, ttl=0.5)(access.bearer_of)

    async def caller(self, authorization: str) -> Caller:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            raise Fault(
                Reason.REASON_TOKEN_MISSING, "send the header `authorization: Bearer TOKEN`"
            )
        if (caller := await self._bearer_of(token.strip())) is None:
            raise Fault(Reason.REASON_TOKEN_INVALID, "the token is unknown, expired or revoked")
        return caller
