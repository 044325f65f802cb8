"""The editor's page, as a person works it."""

import pytest
from playwright.sync_api import expect


class Editor:
    def __init__(self, page, token, path="/new-flow"):
        self.page = page
        page.goto(f"/sign-in?token={token}")
        self.open(path)

    def open(self, path):
        self.page.goto(path)
        self.settle()

    def settle(self):
        """Until the server has checked the draft as it is."""
        self.page.wait_for_selector("#editor[data-checked=true]")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def field(self, path):
        return self.page.locator(f'#properties [data-key="{path}"]')

    def box(self, id):
        return self.page.locator(f'.box[data-id="{id}"]')

    def head(self, id):
        self.settle()
        return middle_of(self.box(id).locator(".head"))

    def port(self, id, port="ok"):
        self.settle()
        return middle_of(self.box(id).locator(f'[data-port="{port}"] .dot'))

    def select(self, id):
        self.page.mouse.click(*self.head(id))

    def pull(self, start, end):
        """Leaves the button down."""
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=3)

    def drag(self, start, end):
        self.pull(start, end)
        self.page.mouse.up()

    def connect(self, source, target):
        """A wire is added only once the server has said that it breaks no rule."""
        start, end = self.port(source), self.head(target)
        count = (wires := self.page.locator(".wire")).count()
        self.drag(start, end)
        expect(wires).to_have_count(count + 1)

    def choose(self, text):
        """From the list that is open."""
        # The picker is drawn anew when the flow's own nodes join it, which would lose a click.
        expect(self.page.locator("#picker[open] [aria-busy=true]")).to_have_count(0)
        self.page.locator("[role=option]:visible").filter(
            has=self.page.get_by_text(text, exact=True)
        ).click()

    def tab_to(self, selector, key="Tab"):
        for _ in range(80):
            if self.page.locator(f"{selector}:focus").count():
                return
            self.page.keyboard.press(key)
        pytest.fail(f"{key} never reaches {selector}")

    def save(self):
        """Returns the flow's name."""
        self.page.locator("#save").click()
        self.page.locator("#saving .primary").click()
        expect(self.page.locator("#saving")).to_be_hidden()
        expect(self.page.locator("#toast")).to_contain_text("Saved.")
        return self.page.locator("#flow-name").inner_text()


def middle_of(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def wires_of(graph):
    """As `flows.graph` takes them."""
    return [f"{w.source}{'.' * bool(w.port)}{w.port}>{w.target}" for w in graph.wires]
