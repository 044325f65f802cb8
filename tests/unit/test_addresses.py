"""The guard's policy alone. Nothing here opens a connection."""

import pytest

from engine_service.effects.addresses import permitted
from engine_service.startup import networks


@pytest.mark.parametrize(
    "address",
    ["127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.169.254",
     "100.100.100.200", "168.63.129.16", "192.0.0.192", "198.18.0.1", "224.0.0.1", "240.0.0.1",
     "255.255.255.255", "::", "::1", "fe80::1%eth0", "fec0::1", "fd00:ec2::254", "ff02::1",
     "::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::a00:1", "64:ff9b:1::1", "2002:7f00:1::",
     "2001::1"],
)  # fmt: skip
def test_an_address_that_is_not_public_is_refused(address):
    assert not permitted(address, [])


@pytest.mark.parametrize(
    "address", ["1.1.1.1", "2606:4700::1", "::ffff:1.1.1.1", "64:ff9b::101:101"]
)
def test_a_public_address_is_permitted(address):
    assert permitted(address, [])


def test_a_private_network_is_permitted_only_as_far_as_it_is_listed():
    allowed = networks("10.1.0.0/16, fd00::/8")
    addresses = ("10.1.2.3", "::ffff:10.1.2.3", "fd00::1", "10.2.0.1")
    assert [permitted(each, allowed) for each in addresses] == [True, True, True, False]
