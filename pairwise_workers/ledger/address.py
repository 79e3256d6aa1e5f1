"""A Redis URL, understood once, for our own client and for Celery's."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from ..model.errors import InputError
from ..model.secrets import remember_secret

_FORMS = (
    "redis://[user:password@]host[:port][/db], rediss://... for TLS, unix:///path/to/socket, "
    "or sentinel://[user:password@]host:port,host:port/master[/db]"
)
_TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs", "ssl_check_hostname")


@dataclass(frozen=True, kw_only=True)
class Address:
    hosts: tuple[tuple[str, int], ...] = ()
    """The server, or the sentinels."""
    socket: str | None = None
    master: str | None = None
    """The name under which the sentinels know the server."""
    db: int = 0
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    sentinel_username: str | None = None
    sentinel_password: str | None = field(default=None, repr=False)
    tls: dict[str, Any] | None = None

    def __str__(self) -> str:
        return self.socket or ",".join(f"{host}:{port}" for host, port in self.hosts)

    @classmethod
    def parse(cls, url: str) -> "Address":
        try:
            address = _parse(url)
        except ValueError:
            # The cause could quote a part of the password.
            raise InputError(
                f"The Redis URL cannot be read. Write {_FORMS}. Percent-encode special characters in a password. "
                f"A TLS URL takes these after a '?': {', '.join(_TLS_OPTIONS)}."
            ) from None
        remember_secret(address.password)
        remember_secret(address.sentinel_password)
        return address


def _parse(url: str) -> Address:
    scheme, separator, rest = url.strip().partition("://")
    netloc = rest.partition("/")[0].partition("?")[0]
    login, _, hosts = netloc.rpartition("@")
    parts = urlsplit("//host" + rest[len(netloc) :])
    query = dict(parse_qsl(parts.query.replace("+", "%2B"), keep_blank_values=True))  # A "+" is no space here.
    username, _, password = login.partition(":")
    found: dict[str, Any] = {"username": unquote(username) or None, "password": unquote(password) or None}
    path = [unquote(part) for part in parts.path.split("/") if part]
    if not separator or scheme not in ("redis", "rediss", "unix", "sentinel", "sentinels"):
        raise ValueError
    if scheme == "unix":
        found["socket"], path = "/" + "/".join(path), []
    else:
        port = 26379 if scheme.startswith("sentinel") else 6379
        servers = [urlsplit("//" + host) for host in hosts.split(",")]
        found["hosts"] = tuple((server.hostname or "localhost", server.port or port) for server in servers)
    if scheme.startswith("sentinel"):
        found["master"], *path = path
        found |= {name: query.pop(name, None) or None for name in ("sentinel_username", "sentinel_password")}
    if scheme in ("rediss", "sentinels"):
        tls: dict[str, Any] = {name: query.pop(name) for name in _TLS_OPTIONS if name in query}
        tls["ssl_cert_reqs"] = tls.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")  # Celery's spelling.
        if tls["ssl_cert_reqs"] not in ("required", "optional", "none"):
            raise ValueError
        checked = tls.get("ssl_check_hostname", "true").lower() not in ("0", "false", "no")
        found["tls"] = tls | {"ssl_check_hostname": checked and tls["ssl_cert_reqs"] != "none"}
    db = int(query.pop("db", path[0] if path else 0))
    if query or len(path) > 1 or (len(found.get("hosts", ())) > 1 and "master" not in found):
        raise ValueError
    return Address(**found, db=db)
