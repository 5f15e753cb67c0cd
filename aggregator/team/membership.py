"""`team.json`: this machine's team, its token, and all that the person has chosen to share.

Only this file says what may leave. Nothing that a server answers can add to it.
"""

import ipaddress
from contextlib import suppress
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from aggregator.errors import AggregatorError, UsageError
from aggregator.store.remote.messages import ShareKind
from aggregator.util.locations import write_private

Extra = Literal["thinking", "tool-output", "originals"]


class Choice(Struct, frozen=True):
    """One project, source or note, with who may read it and what else leaves with it."""

    kind: ShareKind
    name: str
    readers: tuple[str, ...] | None
    """None for every member, and empty for its owner alone."""
    extras: tuple[Extra, ...] = ()
    number: int | None = None
    """Of its share, once the server has one."""

    @property
    def is_only_mine(self) -> bool:
        return self.readers == ()


class Membership(Struct, frozen=True):
    """A machine's place on a team."""

    url: str
    token: str
    member: str
    machine: str
    """A random id."""
    host: str
    home: str
    """What `~` means in `private`."""
    ca_file: str | None = None
    choices: tuple[Choice, ...] = ()

    def __repr__(self) -> str:
        return f"Membership({self.member} at {self.url})"


def load(path: Path) -> Membership | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Membership)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is damaged"
        raise AggregatorError(
            f"{path} cannot be read, so the team is not asked and nothing is shared: {why}.",
            "Run `aggregator team join` again.",
        ) from None


def save(path: Path, membership: Membership) -> None:
    try:
        write_private(path, msgspec.json.format(msgspec.json.encode(membership)), durable=True)
    except OSError as error:
        raise AggregatorError(
            f"{path} cannot be written: {error.strerror}.",
            "Check the folder's permissions and free space.",
        ) from error


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def server_address(given: str) -> str:
    """The address as it is kept, if a token may be sent to it."""
    url = given.strip().removesuffix("/").removesuffix("/mcp")
    try:
        parts = urlsplit(url)
        is_plain = parts.hostname and parts.port != 0 and not (parts.username or parts.query)
    except ValueError:
        is_plain = False
    if not (is_plain and url.isprintable() and parts.scheme in ("http", "https")):
        raise UsageError(
            "That is not a server's address.", "Give one such as https://memory.example.com."
        )
    if parts.scheme == "http" and not is_loopback(url):
        raise UsageError(
            f"Plain HTTP to {parts.hostname} would show your token and history to the network.",
            "Use the server's https:// address, or a tunnel that ends on 127.0.0.1.",
        )
    return url
