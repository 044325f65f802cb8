"""`SignInService`. Most of its calls come with no token, from anyone who can reach the console."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from engine_service.api import requests
from engine_service.api.requests import Paging
from engine_service.core.faults import Fault, quote
from engine_service.core.times import put_time
from engine_service.effects.id_tokens import SUBJECT
from engine_service.effects.openid import Provider, is_issuer
from engine_service.logs import log
from engine_service.runtime.services import Services
from engine_service.store import Store
from engine_service.store.identities import Identity
from engine_service.store.members import no_member
from engine_service.store.sign_ins import SignIn
from engine_service.store.tokens import Caller
from ripresa.v1 import sign_in_service_pb2 as pb
from ripresa.v1.reason_pb2 import Reason

_PAGE_TOKEN = re.compile(f"{requests.NAME.pattern}/{requests.NUMBER.pattern}", re.ASCII)
# What RFC 6749 allows in a code, up to a length that no provider needs.
_CODE = re.compile(r"[ -~]{1,8192}")


class SignInHandlers:
    def __init__(self, services: Services) -> None:
        self._store, self._provider = services.store, services.provider

    async def get_provider(
        self, caller: Caller, request: pb.GetProviderRequest
    ) -> pb.GetProviderResponse:
        if self._provider is None:
            return pb.GetProviderResponse()
        registration = self._provider.registration
        return pb.GetProviderResponse(issuer=registration.issuer, name=registration.name)

    async def begin_sign_in(
        self, caller: Caller, request: pb.BeginSignInRequest
    ) -> pb.BeginSignInResponse:
        with self._asking() as provider:
            attempt = await provider.begin(ask_again=request.ask_again)
        return pb.BeginSignInResponse(**attempt._asdict())

    async def finish_sign_in(
        self, caller: Caller, request: pb.FinishSignInRequest
    ) -> pb.FinishSignInResponse:
        proof = {
            field: requests.existing(field, getattr(request, field), _CODE, _malformed)
            for field in ("code", "nonce", "code_verifier")
        }
        with self._asking() as provider:
            account = await provider.finish(issuer=request.issuer, **proof)
        issuer, subject = account.issuer, account.subject
        members = await self._store.identities.members(issuer, subject)
        if len(members) > 1:
            ticket = await self._store.sign_ins.add_ticket(issuer, subject)
            return pb.FinishSignInResponse(members=members, ticket=ticket)
        for organisation in members:
            if begun := await self._store.sign_ins.begin_with_identity(
                issuer, subject, organisation
            ):
                return pb.FinishSignInResponse(session=_describe(begun))
        message = f"no admin has linked the subject {quote(subject)} of {issuer} to a member"
        raise Fault(Reason.REASON_IDENTITY_NOT_LINKED, message, **account._asdict())

    async def choose_organisation(
        self, caller: Caller, request: pb.ChooseOrganisationRequest
    ) -> pb.ChooseOrganisationResponse:
        organisation = requests.new_name("organisation", request.organisation)
        sign_ins = self._store.sign_ins
        identity = await sign_ins.take_ticket(request.ticket)
        if not (
            identity and (begun := await sign_ins.begin_with_identity(*identity, organisation))
        ):
            message = "the ticket is used, expired or not good for that organisation; sign in again"
            raise Fault(Reason.REASON_SIGN_IN_REFUSED, message)
        return pb.ChooseOrganisationResponse(session=_describe(begun))

    async def create_session(
        self, caller: Caller, request: pb.CreateSessionRequest
    ) -> pb.CreateSessionResponse:
        # Or a session could renew itself for ever, and a backend could become whom it acts for.
        if (begun := await self._store.sign_ins.begin_with_token(caller)) is None:
            message = "only a member's own token can begin a session"
            raise Fault(Reason.REASON_SIGN_IN_REFUSED, message)
        return pb.CreateSessionResponse(session=_describe(begun))

    async def end_session(
        self, caller: Caller, request: pb.EndSessionRequest
    ) -> pb.EndSessionResponse:
        if not request.secret:
            raise requests.missing("secret")
        await self._store.sign_ins.end(request.secret)
        return pb.EndSessionResponse()

    async def link_identity(
        self, caller: Caller, request: pb.LinkIdentityRequest
    ) -> pb.LinkIdentityResponse:
        identity = self._read(request.identity)

        async def work(store: Store) -> None:
            await store.identities.link(caller.organisation_id, identity)
            await store.audit.record(caller, "LinkIdentity", identity.member, identity)

        await self._store.transaction(work)
        return pb.LinkIdentityResponse(identity=_describe_identity(identity))

    async def list_identities(
        self, caller: Caller, request: pb.ListIdentitiesRequest
    ) -> pb.ListIdentitiesResponse:
        paging, member = Paging(request, _PAGE_TOKEN), request.member
        if member:
            requests.existing("member", member, requests.NAME, no_member)
        found = await self._store.identities.page(
            caller.organisation_id, member, paging.token, paging.count
        )
        response = pb.ListIdentitiesResponse()
        paging.fill(response, ((key, _describe_identity(each)) for key, each in found))
        return response

    async def unlink_identity(
        self, caller: Caller, request: pb.UnlinkIdentityRequest
    ) -> pb.UnlinkIdentityResponse:
        identity = self._read(request.identity)

        async def work(store: Store) -> None:
            await store.identities.unlink(caller.organisation_id, identity)
            await store.audit.record(caller, "UnlinkIdentity", identity.member, identity)

        await self._store.transaction(work)
        return pb.UnlinkIdentityResponse()

    @contextmanager
    def _asking(self) -> Iterator[Provider]:
        """Logs what goes wrong, as it is most often the operator who can mend it."""
        if self._provider is None:
            raise Fault(Reason.REASON_NO_PROVIDER, "the engine has no RIPRESA_OIDC_ISSUER")
        try:
            yield self._provider
        except Fault as fault:
            log.warning("a sign-in failed: %s", fault.message)
            raise

    def _read(self, given: pb.Identity) -> Identity:
        member = requests.existing("identity.member", given.member, requests.NAME, no_member)
        subject = requests.existing("identity.subject", given.subject, SUBJECT, _no_subject)
        if not (issuer := given.issuer or (self._provider and self._provider.registration.issuer)):
            message = "`identity.issuer` is required, as the engine has no RIPRESA_OIDC_ISSUER"
            raise Fault(Reason.REASON_FIELD_MISSING, message)
        if not is_issuer(issuer):
            message = f"identity.issuer cannot be {quote(issuer)}: use an HTTPS URL with no query"
            raise requests.invalid(message)
        return Identity(member, issuer, subject)


def _describe(begun: SignIn) -> pb.Session:
    session = pb.Session(secret=begun.secret)
    put_time(session.expire_time, begun.expires_at)
    return session


def _describe_identity(it: Identity) -> pb.Identity:
    return pb.Identity(member=it.member, issuer=it.issuer, subject=it.subject)


def _malformed(_: str) -> Fault:
    return requests.invalid("a code, a nonce or a verifier is up to 8,192 ASCII characters")


def _no_subject(subject: str) -> Fault:
    rule = "use up to 255 printable ASCII characters"
    return requests.invalid(f"identity.subject cannot be {quote(subject)}: {rule}")
