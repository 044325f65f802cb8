"""Asks the engine on this machine for its health, in plaintext or over TLS.

It reads a client's TLS settings, and the port in RIPRESA_ADDRESS.
"""

import argparse
import os
import sys

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from ripresa import DEFAULT_ADDRESS
from ripresa.tls import Tls

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "question",
    choices=["alive", "ready"],
    help="alive: it answers at all. ready: it also reaches the database, and is not stopping",
)
parser.add_argument("--name", default="localhost", help="a name in the engine's certificate")
arguments = parser.parse_args()

address = "127.0.0.1:" + os.environ.get("RIPRESA_ADDRESS", DEFAULT_ADDRESS).rpartition(":")[2]
options = [("grpc.enable_http_proxy", 0)]
if credentials := Tls.from_environment().credentials(address):
    channel = grpc.secure_channel(
        address, credentials, [*options, ("grpc.ssl_target_name_override", arguments.name)]
    )
else:
    channel = grpc.insecure_channel(address, options)

with channel:
    try:
        health = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(), timeout=5
        )
    except grpc.RpcError as error:
        sys.exit(f"no answer: {error.details()}")
if arguments.question == "ready" and health.status != health.SERVING:
    sys.exit("the engine is stopping, or cannot reach the database")
