"""`aggregator web`."""

import subprocess
import sys

import click

from aggregator.cli.options import json_option
from aggregator.cli.terminal import print_json, warn
from aggregator.service.client import Client

# In a process of its own: some browsers write to stdout, and some return only when they are closed.
_OPEN = "import sys, webbrowser; webbrowser.open(sys.stdin.read())"


@click.command()
@click.option("--no-browser", "--no-open", is_flag=True, help="Only print the address.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="The port on 127.0.0.1. By default the last one used; 0 takes a new one.",
)
@click.option("--new-token", is_flag=True, help="End the present token, and keep the port.")
@json_option
@click.pass_obj
def web(client: Client, no_browser: bool, port: int | None, new_token: bool, as_json: bool) -> None:
    """Browse your history in a web page that only this machine can reach.

    The address holds a secret token, which is good until the service ends: at `aggregator service
    stop`, or after four hours with no question, no new history and no agent connected.

    \b
      aggregator web
      aggregator web --no-browser --port 8765
    """
    opened = client.open_web(port, new_token)
    if as_json:
        print_json(opened)
    else:
        print(opened["url"], flush=True)
        if sys.stderr.isatty():
            warn("It is served in the background, until `aggregator service stop`.")
    if not no_browser:
        _open_browser(opened["one_time_url"])


def _open_browser(address: str) -> None:
    opener = subprocess.Popen(
        [sys.executable, "-I", "-c", _OPEN],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert opener.stdin
    with opener.stdin as pipe:
        pipe.write(address.encode())
