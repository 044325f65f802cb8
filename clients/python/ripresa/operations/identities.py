"""Saying who can sign in to the console by OpenID Connect."""

from ripresa.methods import Many, One, Plan
from ripresa.v1 import sign_in_service_pb2 as pb


class IdentityOperations:
    @One
    def link_identity(self, member: str, subject: str, *, issuer: str = "") -> Plan[pb.Identity]:
        """Lets an account sign in as a member. The issuer is by default the engine's provider."""
        identity = pb.Identity(member=member, issuer=issuer, subject=subject)
        return Plan(pb.LinkIdentityRequest(identity=identity), lambda linked: linked.identity)

    @One
    def unlink_identity(self, member: str, subject: str, *, issuer: str = "") -> Plan[None]:
        """Stops an account from signing in as a member, and ends its sessions."""
        identity = pb.Identity(member=member, issuer=issuer, subject=subject)
        return Plan(pb.UnlinkIdentityRequest(identity=identity), lambda _: None)

    @Many
    def identities(self, member: str = "") -> Plan[pb.Identity]:
        """The accounts that are linked to one member, or to any."""
        return Plan(pb.ListIdentitiesRequest(member=member), lambda identity: identity)
