"""The server that the effects workload calls: as cheap as can be, as it shares the cores.

It answers with the number of POSTs so far: at once, or for the path `/slow` after 20 ms.
"""

import asyncio
import sys

import uvloop

HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"


class Shop(asyncio.Protocol):
    posts = 0

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        # A body may come by itself, or run into the next request. None holds either word.
        if (start := max(data.find(b"POST /"), data.find(b"GET /"))) < 0:
            return
        data = data[start:]
        Shop.posts += data.startswith(b"POST ")
        body = b"%d" % Shop.posts
        if data.startswith(b"POST /slow"):
            asyncio.get_running_loop().call_later(
                0.02, self.transport.write, HEAD % len(body) + body
            )
        else:
            self.transport.write(HEAD % len(body) + body)


async def main():
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Shop, "127.0.0.1", int(sys.argv[1]), backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main())
