"""A console with all that stands behind it, and a visitor who has no browser."""

import contextlib
import html
import http.client
import json
import re
from http.cookies import SimpleCookie
from urllib.parse import urlencode, urlsplit

from ripresa_cli.local.processes import free_port
from tests.support.post import PostOffice, text_of
from tests.support.waiting import until


class Site:
    def __init__(self, rig, **settings):
        self.rig, self.office = rig, PostOffice().open()
        rig.callback(self.office.close)
        address = f"127.0.0.1:{free_port()}"
        self.client = rig.up(
            smtp_url=self.office.url,
            mail_from="flows@example.com",
            console_url=f"http://{address}",
            **settings,
        )
        self.url = rig.console(console_address=address)

    def approver(self, name, organisation="acme"):
        return self.rig.token(name, ["approver"], organisation, email=f"{name}@example.com")

    def link(self, name, run):
        """The one that was mailed to this member for the run's approval."""
        pattern = rf"\S+/decide/{run.waiting.approval_id}/\S+"

        def look():
            theirs = (
                mail for mail in self.office.mails if f"{name}@example.com" in mail.recipients
            )
            return re.search(pattern, "\n".join(text_of(mail) for mail in theirs))

        return until(look)[0]


class Visitor:
    """Keeps cookies, and follows no redirect."""

    def __init__(self, url, token=None):
        self._host, self.cookies = urlsplit(url).netloc, SimpleCookie()
        if token:
            assert self.post("/sign-in", token=token).status == 303

    def get(self, path, **headers):
        return self._send("GET", path, None, headers)

    def post(self, path, headers=(), **fields):
        kind = {"content-type": "application/x-www-form-urlencoded"}
        return self._send("POST", path, urlencode(fields), kind | dict(headers))

    def submit(self, path, **fields):
        """As a form on one of the console's own pages would."""
        key = re.search('name="form_key" value="(.+?)"', self.get("/flows").text)[1]
        return self.post(path, form_key=key, **fields)

    def follow(self, response):
        return self.get(response.headers["location"])

    def events(self, path):
        """The data of each event of a stream, until that ends."""
        with self._open("GET", path, None, {}) as response:
            assert response.status == 200
            yield from (line.removeprefix(b"data: ") for line in response if line.strip())

    def _send(self, method, path, body, headers):
        with self._open(method, path, body, headers) as response:
            response.text = response.read().decode()
        for line in response.headers.get_all("set-cookie", ()):
            self.cookies.load(line)
        return response

    @contextlib.contextmanager
    def _open(self, method, path, body, headers):
        cookie = "; ".join(f"{name}={each.coded_value}" for name, each in self.cookies.items())
        with contextlib.closing(http.client.HTTPConnection(self._host, timeout=30)) as connection:
            path = path.removeprefix(f"http://{self._host}")
            connection.request(method, path, body, {"cookie": cookie} | headers)
            yield connection.getresponse()


def words_of(markup):
    """What a reader sees, on one line."""
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def rows_of(response):
    """The words in each cell of the page's tables."""
    rows = (re.findall("(?s)<td.*?</td>", row) for row in response.text.split("<tr"))
    return [list(map(words_of, cells)) for cells in rows if cells]


def hidden_fields(response):
    """Those of the forms in the page's main part."""
    main = re.search("(?s)<main.*</main>", response.text)[0]
    found = re.findall('<input type="hidden" name="([^"]*)" value="([^"]*)"', main)
    return {name: html.unescape(value) for name, value in found}


def link_to(response, words):
    return html.unescape(re.search(f'href="([^"]*)">{re.escape(words)}</a>', response.text)[1])


def marks_of(page):
    """By node, in a run's graph. That of a node of which nothing is known is empty."""
    scene, path = data_of(page, "scene"), data_of(page, "path")
    return {box["id"]: path["marks"].get(box["id"], "unvisited") for box in scene["boxes"]}


def data_of(page, id):
    """What a page holds for its scripts."""
    return json.loads(re.search(f'(?s)<script [^>]* id="{id}">(.*?)</script>', page.text)[1])
