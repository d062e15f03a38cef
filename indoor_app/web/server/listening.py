"""Where the server listens, under which rules, and the address that it shows."""

import ipaddress
import os
import re
import secrets
import socket
import ssl
from collections.abc import Sequence
from pathlib import Path

import psutil

from indoor_app.web.server.access import Access, is_loopback
from indoor_core.errors import InputError
from indoor_core.files import staged

_TOKEN = re.compile(r"[A-Za-z0-9_-]{12,200}")
_EVERYWHERE = ("0.0.0.0", "::", "")


def _kept_token(path: Path) -> str:
    """The same after a restart, so that phones stay signed in and finish their uploads."""
    if not path.exists():
        with staged(path) as partial:
            partial.touch(0o600)
            partial.write_text(secrets.token_hex(12) + "\n")
    return path.read_text(errors="replace").strip()


def access_for(host: str, names: Sequence[str], token: str | None, data_dir: Path) -> Access:
    """A server that other machines can reach, directly or by a name, always gets a token."""
    token = token or os.environ.get("HYTRA_TOKEN") or None
    if token is None and is_loopback(host) and not names:
        return Access()
    token = token or _kept_token(data_dir / "token")
    if not _TOKEN.fullmatch(token):
        raise InputError("A token needs 12 to 200 characters, all letters, digits, - or _.")
    own = socket.gethostname()
    known = (host, own, f"{own.partition('.')[0]}.local", *names)
    return Access(token, frozenset(name.lower() for name in known if name))


def check_certificate(cert: Path | None, key: Path | None) -> None:
    """Refuses now what the first connection would fail on."""
    if key and not cert:
        raise InputError("--key needs --cert.")
    if cert is None:
        return
    for path in (cert, key or cert):
        path.stat()
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise InputError(
            f"{cert} is no PEM certificate, or lacks its key. Give the matching key, without a"
            " password, as --key."
        ) from None


def listen(host: str, port: int) -> socket.socket:
    """A socket that is already listening, so that early requests wait and are not refused."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        number = getattr(error, "errno", None) or 0  # Negative for a name that does not resolve.
        cause = os.strerror(number) if number > 0 else error
        raise InputError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def reachable_as(host: str) -> list[str]:
    """The addresses that others can use, likeliest first."""
    if host not in _EVERYWHERE:
        return [f"[{host}]" if ":" in host else host]
    family = socket.AF_INET6 if host == "::" else socket.AF_INET
    found = [
        ipaddress.ip_address(entry.address)
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family == family
    ]
    usable = [str(address) for address in found if not address.is_link_local]
    # WiFi is mostly 192.168, and containers' bridges are 172.
    usable.sort(key=lambda a: (is_loopback(a), a.startswith("172."), not a.startswith("192.168.")))
    return [shown for address in usable for shown in reachable_as(address)] or ["localhost"]
