"""A console with all that stands behind it, and a visitor who has no browser."""

import http.client
import re
from http.cookies import SimpleCookie
from urllib.parse import urlencode, urlsplit

from ripresa_cli.local.processes import free_port
from tests.support.post import PostOffice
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

    def approver(self, name):
        return self.rig.token(name, ["approver"], email=f"{name}@example.com")

    def link(self, name, run):
        """The one that was mailed to this member for the run's approval."""
        pattern = rf"\S+/decide/{run.waiting.approval_id}/\S+"

        def look():
            theirs = (
                mail for mail in self.office.mails if f"{name}@example.com" in mail.recipients
            )
            return re.search(pattern, "\n".join(mail.get_content() for mail in theirs))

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

    def _send(self, method, path, body, headers):
        cookie = "; ".join(f"{name}={each.coded_value}" for name, each in self.cookies.items())
        connection = http.client.HTTPConnection(self._host, timeout=30)
        try:
            path = path.removeprefix(f"http://{self._host}")
            connection.request(method, path, body, {"cookie": cookie} | headers)
            response = connection.getresponse()
            response.text = response.read().decode()
        finally:
            connection.close()
        for line in response.headers.get_all("set-cookie", ()):
            self.cookies.load(line)
        return response
