"""Who may reach the viewer, and under which names."""

import os
import socket
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass, field
from hmac import compare_digest
from urllib.parse import urlsplit

from ..model.errors import InputError
from ..model.hosts import is_loopback
from ..model.secrets import remember_secret

LOGIN_VARIABLE = "PAIRWISE_VIEW_LOGIN"
LOOPBACK = "127.0.0.1"


@dataclass(frozen=True, kw_only=True)
class Access:
    address: str = LOOPBACK
    url: str | None = None
    """Where others reach the viewer, if that is not where it listens: a proxy, or a name in DNS."""
    login: str | None = field(default=None, repr=False)
    """USER:PASSWORD."""

    @classmethod
    def checked(cls, address: str, url: str | None) -> "Access":
        """With the login from the environment. Refuses to be reachable from other machines without one."""
        login, url = os.environ.get(LOGIN_VARIABLE) or None, url and _origin(url)
        if login is not None:
            user, _, password = login.partition(":")
            if not user or not password:
                raise InputError(f"{LOGIN_VARIABLE} needs a user and a password: USER:PASSWORD.")
            remember_secret(password)
        elif not is_loopback(address):
            raise _needs_login(f"listen on {address or 'every address'}", "--address")
        elif url and not is_loopback(host_name(urlsplit(url).netloc)):
            raise _needs_login(f"be reached at {url}", "--url")
        return cls(address=address, url=url or None, login=login)

    def knows_host(self, host: str, reached_at: str) -> bool:
        """A page of another site can point its own name at this machine, and then read whatever answers to that name.

        `reached_at` is the address that the connection came in on. The port is free, since a tunnel changes it.
        """
        names = {host_name(urlsplit(self.url).netloc)} if self.url else set()
        if not is_loopback(self.address):
            names |= {self.address.lower(), reached_at, socket.gethostname().lower()}
        return bool(name := host_name(host)) and (is_loopback(name) or name in names)

    def lets_in(self, authorization: str) -> bool:
        if self.login is None:
            return True
        scheme, _, encoded = authorization.partition(" ")
        with suppress(ValueError):
            return scheme.lower() == "basic" and compare_digest(b64decode(encoded), os.fsencode(self.login))
        return False


def host_name(host: str) -> str:
    """Of a Host header, without its port. Empty if it is anything more than a name and a port."""
    with suppress(ValueError):
        parts = urlsplit(f"//{host}")
        if parts.netloc == host and parts.username is None and parts.port != 0:
            return parts.hostname or ""
    return ""


def _origin(url: str) -> str:
    scheme, _, host = url.lower().removesuffix("/").partition("://")
    if scheme not in ("http", "https") or not host_name(host):
        raise InputError("--url takes a scheme and a host, with no login or path, such as https://evals.example.com.")
    return f"{scheme}://{host.removesuffix(':443' if scheme == 'https' else ':80')}"


def _needs_login(to: str, flag: str) -> InputError:
    return InputError(f"The viewer needs a login to {to}. Set {LOGIN_VARIABLE}=USER:PASSWORD, or leave out {flag}.")
