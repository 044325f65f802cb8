"""An agent whose one command posts its arguments, so that its record outlives it."""

import json
import sys
import urllib.request

import ripresa

if __name__ == "__main__":
    address, token, url = sys.argv[1:]
    agent = ripresa.Agent(address, token)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    @agent.command
    def work(call: ripresa.Call, **body):
        headers = {"Idempotency-Key": call.idempotency_key}
        opener.open(urllib.request.Request(url, json.dumps(body).encode(), headers)).close()

    agent.serve()
