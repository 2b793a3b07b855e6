"""Who may call the service: this machine, or whoever holds the token."""

import hmac
import ipaddress
import os
import re
import socket
from urllib.parse import urlsplit

from defnet_deploy.errors import DefnetError

TOKEN_VARIABLE = "DEFNET_TOKEN"
_SHORTEST_TOKEN = 16
_BACKLOG = 1024


def checked_token(text: str | None) -> str | None:
    if text is None:
        return None
    if not re.fullmatch(rf"[!-~]{{{_SHORTEST_TOKEN},}}", token := text.strip()):
        raise DefnetError(f"the token must be at least {_SHORTEST_TOKEN} ASCII characters, without spaces")
    return token


def parse_host(host: str, token: str | None) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """Names are not looked up, since that would be a network call."""
    try:
        address = ipaddress.ip_address("127.0.0.1" if host.lower() == "localhost" else host.strip("[]"))
    except ValueError:
        raise DefnetError(f"--host takes an IP address or localhost, not {host!r}") from None
    if not (address.is_loopback or token):
        raise DefnetError(
            f"other machines can reach {address}, so it needs a token: set {TOKEN_VARIABLE} or --token-file"
        )
    return address


def listen(address: ipaddress.IPv4Address | ipaddress.IPv6Address, port: int) -> socket.socket:
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((str(address), port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise DefnetError(f"cannot listen on port {port} of {address}: {os.strerror(error.errno or 0)}") from None
    # asyncio sets TCP_NODELAY only where the protocol is named. Without it, a reply on a kept connection waits 40 ms.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, listener.detach())


def holds_token(authorization: str, token: str) -> bool:
    scheme, _, given = authorization.partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), token.encode())


def names_this_machine(authority: str) -> bool:
    """A web page can make a browser call the loopback address, but then its own name is in Host or Origin."""
    try:
        name = urlsplit(authority if "//" in authority else f"//{authority}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
