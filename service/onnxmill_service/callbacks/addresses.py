"""Decides where a callback may go. Its URL is a caller's input, so it must not reach the operator's own network."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Annotated

import httpx
from pydantic import AfterValidator, Field

from onnxmill_service.errors import Forbidden

Address = IPv4Address | IPv6Address

# IPv6 ranges whose last 32 bits are an IPv4 address: NAT64, and the mapped and compatible forms.
_CARRYING_IPV4 = [ip_network(text) for text in ("64:ff9b::/96", "::ffff:0:0/96", "::/96")]


def _checked_url(text: str) -> str:
    try:
        url = httpx.URL(text.strip())
        is_whole = url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 2**16
    except (httpx.InvalidURL, UnicodeError):
        is_whole = False
    if not is_whole:
        raise ValueError("expected an http:// or https:// URL.")
    if url.userinfo:
        raise ValueError("the URL may hold no password, since jobs show it. Check the callback's signature instead.")
    return str(url)


CallbackUrl = Annotated[str, Field(max_length=2000), AfterValidator(_checked_url)]


def is_allowed(host: str, address: Address, allowed: Sequence[str]) -> bool:
    """`allowed` holds the operator's host names, addresses and networks."""
    if address.version == 6 and not address.is_loopback and any(address in network for network in _CARRYING_IPV4):
        address = IPv4Address(int(address) % 2**32)
    for entry in allowed:
        with suppress(ValueError):
            if entry.lower() == host.lower() or address in ip_network(entry, strict=False):
                return True
    is_tunnel_or_local = isinstance(address, IPv6Address) and (address.sixtofour or address.is_site_local)
    return address.is_global and not (address.is_multicast or address.is_reserved or is_tunnel_or_local)


def checked_addresses(url: httpx.URL, allowed: Sequence[str], *, look_up: bool = True) -> list[Address]:
    """Return the host's addresses, or raise `Forbidden`. Connect to these: a second look-up could give others."""
    flags = 0 if look_up or url.host == "localhost" else socket.AI_NUMERICHOST
    found = socket.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM, flags=flags)
    addresses = list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))
    if not (permitted := [address for address in addresses if is_allowed(url.host, address, allowed)]):
        raise Forbidden(
            f"A callback may not reach {url.host}, which is a private address. "
            "The operator can add it to ONNXMILL_ALLOW_CALLBACKS."
        )
    return permitted
