"""Which addresses a flow may reach."""

import asyncio
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from aiohappyeyeballs import AddrInfoType

from engine_service.core.outcomes import unsent
from ripresa.v1.reason_pb2 import Reason

Network = IPv4Network | IPv6Network

_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# Not public, though `is_global` says so in some versions of Python or in all.
_SPECIAL = [
    ip_network(network)
    for network in (
        "168.63.129.16/32",  # Azure's platform address
        "192.0.0.0/24",  # protocol assignments
        "192.88.99.0/24",  # 6to4 relays
        "2002::/16",  # 6to4, which wraps any IPv4 address
        "3fff::/20",  # documentation
    )
]


def permitted(host: str, allowed: Sequence[Network]) -> bool:
    """Whether an IP address is public or lies in a network that the settings allow."""
    address = ip_address(host)
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped:
            address = address.ipv4_mapped
        elif address in _NAT64:
            address = IPv4Address(address.packed[-4:])
    if any(address in network for network in allowed):
        return True
    if address.is_multicast or any(address in network for network in _SPECIAL):
        return False
    return address.is_global and (address.version == 4 or address in _GLOBAL_UNICAST)


async def resolve(allowed: Sequence[Network], host: str, port: int | None) -> list[AddrInfoType]:
    """A host's permitted addresses. Connect to these and never to the name, which may move."""
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    if addresses := [each for each in found if permitted(str(each[4][0]), allowed)]:
        return list(addresses)
    message = f"{host} is not a public address, and is not in RIPRESA_HTTP_ALLOW"
    raise unsent(Reason.REASON_ADDRESS_REFUSED, message, final=True)
