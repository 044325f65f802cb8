"""The server that the effects workload calls: as cheap as can be, as it shares the cores."""

import asyncio
import sys

import uvloop


class Shop(asyncio.Protocol):
    posts = 0

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        if data.startswith(b"POST "):
            Shop.posts += 1
        if data.startswith((b"POST ", b"GET ")):
            body = b"%d" % Shop.posts
            head = (
                b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
            )
            self.transport.write(head % len(body) + body)


async def main():
    server = await asyncio.get_running_loop().create_server(Shop, "127.0.0.1", int(sys.argv[1]))
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main())
