"""The agent that carries out the `commands` workload."""

import sys

import uvloop

import ripresa

if __name__ == "__main__":
    agent = ripresa.Agent(*sys.argv[1:])

    @agent.command
    async def double(n: int) -> int:
        return 2 * n

    uvloop.run(agent.serve_async(concurrency=256))
