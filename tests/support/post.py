"""A real SMTP server that keeps what it is sent."""

import asyncio
import email.policy
import threading

from aiosmtpd.controller import Controller

from ripresa_cli.local.processes import free_port
from tests.support.waiting import until


def text_of(mail, kind="plain"):
    return mail.get_body([kind]).get_content()


class PostOffice:
    def __init__(self, **options):
        self.port, self._options, self._controller = free_port(), options, None
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.mails = []
        # The connections on which a mail has begun, and that the sender has not ended.
        self.open_connections = set()
        # By address, the answer to give instead of taking it.
        self.refusals = {}
        # The answers to the next `MAIL FROM` and `DATA` commands, in turn. `None` takes it.
        self.sender_answers, self.data_answers = [], []
        self.hangs_on_quit = self.hangs_up_on_data = False
        # While this is clear, a mail is read but not acknowledged.
        self.answering = threading.Event()
        self.answering.set()

    def open(self):
        self._controller = Controller(self, "127.0.0.1", self.port, **self._options)
        self._controller.start()
        return self

    def close(self):
        self.answering.set()
        if self._controller:
            self._controller.stop()

    def hang_up(self):
        """On every connection, as a server does that finds them idle."""
        for connection in list(self.open_connections):
            if transport := connection.transport:
                self._controller.loop.call_soon_threadsafe(transport.abort)
                until(transport.is_closing)
        self.open_connections.clear()

    def received(self, count):
        until(lambda: len(self.mails) >= count)
        return self.mails

    def audience(self, category):
        mails = (mail for mail in self.mails if mail["x-ripresa-category"] == category)
        return sorted(to.partition("@")[0] for mail in mails for to in mail.recipients)

    async def handle_MAIL(self, server, session, envelope, address, options):
        self.open_connections.add(server)
        if self.sender_answers and (answer := self.sender_answers.pop(0)):
            return answer
        envelope.mail_from = address
        return "250 OK"

    async def handle_QUIT(self, server, session, envelope):
        self.open_connections.discard(server)
        await asyncio.sleep(60 if self.hangs_on_quit else 0)
        return "221 Bye"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        if self.data_answers and (answer := self.data_answers.pop(0)):
            return answer
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        mail.recipients, mail.connection = envelope.rcpt_tos, server
        self.mails.append(mail)
        if self.hangs_up_on_data:
            self.hangs_up_on_data = False
            server.transport.close()
        while not self.answering.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        return "250 OK"
