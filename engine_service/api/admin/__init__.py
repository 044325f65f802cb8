"""`AdminService`: a module for each thing that it manages."""

from engine_service.api.admin.connections import ConnectionHandlers
from engine_service.api.admin.groups import GroupHandlers
from engine_service.api.admin.members import MemberHandlers
from engine_service.api.admin.organisations import OrganisationHandlers
from engine_service.api.admin.tokens import TokenHandlers
from engine_service.runtime.services import Services


class AdminHandlers(
    OrganisationHandlers, MemberHandlers, GroupHandlers, TokenHandlers, ConnectionHandlers
):
    def __init__(self, services: Services) -> None:
        self._store = services.store
        self._vault = services.vault
