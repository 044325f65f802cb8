"""A kind of thing that admins manage: members, tokens and so on.

Each kind has a subclass of `Resource`, a table of its name in the catalogues, and a template of
its name that writes its rows. From those, `editing.py` makes a list, a form, and a page that asks
before one is removed.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from aiohttp import web
from google.protobuf.message import Message
from yarl import URL

from ripresa.v1.admin_service_pb2 import ListMembersRequest
from ripresa_console.forms import Input
from ripresa_console.page import Page


class Mistake(Exception):
    """Told at an input, with the sentence of this key in the kind's table."""

    def __init__(self, input_name: str, key: str, **values: str) -> None:
        self.input_name, self.key, self.values = input_name, key, values


class Resource(ABC):
    """An `item` is one of its kind, as the engine lists it. For a new one it is `None`."""

    name: str
    # The requests that list, save and remove.
    listing: type[Any]
    saving: type[Any]
    removing: type[Any]
    # The field by which an item is known.
    id_field = "name"
    # What the list says after a removal, from the catalogue's `notice` table.
    removed = "deleted"
    # False if an item can only be made and removed.
    can_be_edited = True
    # The names of inputs that few need. They stand together, folded away.
    folded: Collection[str] = ()

    @abstractmethod
    async def inputs(self, page: Page, item: Any) -> list[Input]:
        """Those of its form, apart from its name."""

    @abstractmethod
    def values(self, page: Page, item: Any) -> dict[str, str]:
        """What the form holds before anything is typed."""

    @abstractmethod
    def request(self, name: str, form: Mapping[str, str], item: Any) -> Message:
        """What saves the form. It may raise a `Mistake`."""

    def removal(self, item: Any) -> Message:
        request: Message = self.removing(name=item.name)
        return request

    async def find(self, page: Page, id: str) -> Any:
        async for item in page.client.each(self.listing(page_size=200)):
            if self.id_of(item) == id:
                return item
        return None

    def saved(self, page: Page, response: Any, item: Any) -> web.Response:
        # Each such response holds only what was saved.
        [(_, saved)] = response.ListFields()
        return page.go_to(self.path, "saved", self.title_of(saved))

    def id_of(self, item: Any) -> str:
        return str(getattr(item, self.id_field))

    def title_of(self, item: Any) -> str:
        return self.id_of(item)

    @property
    def path(self) -> str:
        return f"/admin/{self.name}"

    def link(self, action: str, item: Any) -> str:
        return str(URL(f"{self.path}/{action}").with_query(id=self.id_of(item)))

    def may_change(self, page: Page, item: Any = None) -> bool:
        return self.saving.__name__.removesuffix("Request") in page.allowed

    def input(
        self,
        page: Page,
        name: str,
        kind: str = "text",
        options: Iterable[tuple[str, str]] = (),
        *,
        is_required: bool = False,
    ) -> Input:
        """Labelled by `name` in the kind's table, and explained by `name_help` if that is there."""
        words = page.words[self.name]
        schema = {"title": words[name], "description": words.get(f"{name}_help")}
        return Input(name, name, kind, schema, list(options), is_required, False)

    async def member_input(self, page: Page, *, is_required: bool = False) -> Input:
        """It offers the first members by name. Any other can be typed."""
        members = (await page.client.call(ListMembersRequest(page_size=200))).members
        names = [(each.name, "") for each in members]
        return self.input(page, "member", "name", names, is_required=is_required)
