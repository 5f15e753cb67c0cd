"""`aggregator team serve` and `aggregator team member`: the commands of whoever runs a team."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

from aggregator.cli.options import json_option
from aggregator.cli.terminal import print_json, warn
from aggregator.errors import UsageError
from aggregator.service.client import Client

if TYPE_CHECKING:
    from aggregator.store.opensearch.cluster import Settings
    from aggregator.store.opensearch.directory import Directory

_Command = TypeVar("_Command", bound=Callable[..., None])

_PASSWORD = "AGGREGATOR_OPENSEARCH_PASSWORD"
_CLUSTER_OPTIONS = [
    ("opensearch", "URL,…", "The cluster's nodes."),
    ("opensearch-user", "NAME", f"Its user. The password is in {_PASSWORD}."),
    ("opensearch-ca", "PEM", "Trust this authority for its certificate."),
    ("opensearch-certificate", "PEM", "A client certificate for it, with the key."),
    ("index-prefix", "NAME", "The start of the indices' names: aggregator."),
]


def _cluster_options(command: _Command) -> _Command:
    """Each is also a variable, such as AGGREGATOR_OPENSEARCH_USER."""
    command = click.option(
        "--shards",
        type=click.IntRange(1, 1024),
        default=1,
        envvar="AGGREGATOR_SHARDS",
        help="For indices that have yet to be made.",
    )(command)
    for name, metavar, about in reversed(_CLUSTER_OPTIONS):
        variable = f"AGGREGATOR_{name.upper().replace('-', '_')}"
        command = click.option(f"--{name}", metavar=metavar, envvar=variable, help=about)(command)
    return command


def _settings(given: dict[str, Any]) -> "Settings":
    from aggregator.store.opensearch.cluster import Settings

    if not (urls := (given["opensearch"] or "").replace(",", " ").split()):
        raise UsageError(
            "No cluster was given.", "Add --opensearch URL, or set AGGREGATOR_OPENSEARCH."
        )
    return Settings(
        tuple(urls),
        given["opensearch_user"],
        os.environ.get(_PASSWORD),
        given["opensearch_ca"],
        given["opensearch_certificate"],
        given["index_prefix"] or "aggregator",
        given["shards"],
    )


@contextmanager
def _directory(given: dict[str, Any]) -> Iterator["Directory"]:
    from aggregator.store.opensearch import indices
    from aggregator.store.opensearch.cluster import Cluster
    from aggregator.store.opensearch.directory import Directory

    with closing(Cluster(_settings(given))) as cluster:
        indices.prepare(cluster)
        yield Directory(cluster)


@click.command()
@_cluster_options
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8700, metavar="N", help="By default 8700."
)
@click.option("--tls-certificate", metavar="PEM", help="Serve HTTPS, with this certificate.")
@click.option("--tls-key", metavar="PEM", help="And this key.")
@click.option(
    "--rate",
    type=click.FloatRange(0.1),
    default=100,
    metavar="N",
    help="The requests a second that one member may make: 100.",
)
@click.pass_obj
def serve(
    client: Client,
    /,
    host: str,
    port: int,
    tls_certificate: str | None,
    tls_key: str | None,
    rate: float,
    **cluster: Any,
) -> None:
    """Run a team's server: its API, MCP at /mcp, the web page, /health and /metrics.

    It keeps nothing of its own, so any number can run behind a load balancer. It downloads the
    reranker, 18 MB, unless that is here or config.toml names none.

    \b
      aggregator team serve --opensearch http://127.0.0.1:9200 --port 8700
    """
    from aggregator.server import serving
    from aggregator.team.membership import is_loopback

    if tls_key and not tls_certificate:
        raise UsageError("A key was given without its certificate.", "Add --tls-certificate.")

    def announce(url: str) -> None:
        print(f"Serving {url}", flush=True)
        if not (tls_certificate or is_loopback(url)):
            warn("Members refuse plain HTTP over a network, so put a proxy with TLS in front.")

    listening = serving.Listening(host, port, tls_certificate, tls_key)
    serving.serve(_settings(cluster), listening, rate, client.locations, announce)


@click.group()
def member() -> None:
    """Add, list or remove a team's members. These commands need the cluster, and no server.

    \b
      aggregator team member add ada --opensearch http://127.0.0.1:9200
    """


@member.command()
@click.argument("name")
@_cluster_options
@json_option
def add(name: str, as_json: bool, **cluster: Any) -> None:
    """Add a member, and print their token. It is stored only as a hash, so it is shown just once.

    \b
      aggregator team member add ada --opensearch http://127.0.0.1:9200 > token.txt
    """
    with _directory(cluster) as directory:
        token = directory.add_member(name := name.strip().lower())
    if as_json:
        print_json({"ok": True, "member": name, "token": token})
    else:
        print(token)


@member.command("list")
@_cluster_options
@json_option
def list_members(as_json: bool, **cluster: Any) -> None:
    """List the members.

    \b
      aggregator team member list --opensearch http://127.0.0.1:9200
    """
    with _directory(cluster) as directory:
        names = directory.members()
    if as_json:
        print_json({"ok": True, "members": names})
    else:
        print(*names, sep="\n")


@member.command()
@click.argument("name")
@click.option("--erase", is_flag=True, help="Also erase all that they have shared.")
@_cluster_options
@json_option
def remove(name: str, erase: bool, as_json: bool, **cluster: Any) -> None:
    """Revoke a member's token, at once and on every server. What they have shared stays.

    Adding the name again gives the same member a new token. After --erase, that is refused.

    \b
      aggregator team member remove ada --opensearch http://127.0.0.1:9200
    """
    with _directory(cluster) as directory:
        was_member = directory.remove_member(name := name.strip().lower())
        shares = directory.shares_of(name)
        if not (was_member or (erase and shares)):
            raise UsageError(
                f"No member is named {name[:60]}.", "See `aggregator team member list`."
            )
        if erase:
            directory.retire(name)
        for share in shares if erase else ():
            directory.withdraw(share)
    if as_json:
        print_json({"ok": True, "member": name, "shares": len(shares), "erased": erase})
    else:
        fate = "are being erased" if erase else "stay; --erase takes them off the server"
        print(f"{name}'s token is revoked." + (f" Their shares {fate}." if shares else ""))
