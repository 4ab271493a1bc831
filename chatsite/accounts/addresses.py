"""Works out which network address a request came from."""

import re
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

from django.http import HttpRequest

Address = IPv4Address | IPv6Address
Networks = Sequence[IPv4Network | IPv6Network]

# Some load balancers add the client's port, which changes with every connection.
_WITH_PORT = re.compile(r"\[(.+)\](?::\d+)?|([\d.]+):\d+")


def parse_address(text: str) -> Address:
    address = ip_address(text)
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def is_among(address: Address, networks: Networks) -> bool:
    return any(address in network for network in networks)


def client_behind(peer: Address, forwarded_for: str, proxies: Networks) -> Address:
    """Each proxy appends the address that it saw, so only entries written by trusted ones are believed."""
    client = peer
    for entry in map(str.strip, reversed(forwarded_for.split(","))):
        if not is_among(client, proxies):
            break
        with_port = _WITH_PORT.fullmatch(entry)
        try:
            client = parse_address((with_port[1] or with_port[2]) if with_port else entry)
        except ValueError:
            break
    return client


def subscriber_of(request: HttpRequest) -> str:
    """The address that limits count against. One IPv6 subscriber usually has a whole /64."""
    address = parse_address(request.META.get("REMOTE_ADDR") or "::")
    return str(IPv6Address(int(address) >> 64 << 64) if address.version == 6 else address)
