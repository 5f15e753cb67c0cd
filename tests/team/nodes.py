"""Real OpenSearch nodes on loopback. `make test-team` installs them, and names their prefix."""

import atexit
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import httpx
import pytest

from scratch import eventually

PREFIX = os.environ.get("AGGREGATOR_TEST_OPENSEARCH", "")
_AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Node:
    def __init__(self, folder, name, peers, heap):
        self.folder, self.name = folder / name, name
        self.url = f"http://127.0.0.1:{free_port()}"
        self._peers, self._heap = peers, heap

    def start(self):
        prefix, config = self.folder.parent / "prefix", self.folder / "config"
        home = prefix / "libexec" / "opensearch"
        shutil.copytree(home / "config", config, dirs_exist_ok=True)
        options = (config / "jvm.options").read_text().splitlines()
        kept = [line for line in options if "logs/" not in line and "HeapDump" not in line]
        (config / "jvm.options").write_text("\n".join(kept))
        (self.folder / "tmp").mkdir(exist_ok=True)
        settings = {
            "node.name": self.name,
            "path.data": self.folder / "data",
            "path.logs": self.folder / "logs",
            "path.repo": self.folder.parent / "snapshots",
            "network.host": "127.0.0.1",
            "http.port": self.url.rpartition(":")[2],
            "transport.port": self._peers[self.name],
            "discovery.seed_hosts": ",".join(f"127.0.0.1:{port}" for port in self._peers.values()),
            "cluster.initial_cluster_manager_nodes": ",".join(self._peers),
            "cluster.routing.allocation.disk.threshold_enabled": "false",
            "indices.query.bool.max_clause_count": 16384,
        }
        environment = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(self.folder),
            "OPENSEARCH_JAVA_HOME": str(prefix / "lib" / "jvm"),
            "OPENSEARCH_PATH_CONF": str(config),
            "OPENSEARCH_TMPDIR": str(self.folder / "tmp"),
            "OPENSEARCH_JAVA_OPTS": self._heap,
        }
        command = [home / "bin" / "opensearch", *(f"-E{k}={v}" for k, v in settings.items())]
        if os.geteuid() == 0:  # which OpenSearch refuses to run as
            subprocess.run(["chown", "-R", "65534:65534", self.folder], check=True)
            command[:0] = _AS_NOBODY
        with open(self.folder / "output", "ab") as output:
            self.process = subprocess.Popen(
                command, env=environment, stdout=output, stderr=output, start_new_session=True
            )

    def has_joined(self):
        assert self.process.poll() is None, (self.folder / "output").read_text()[-3000:]
        with suppress(httpx.HTTPError):
            health = httpx.get(f"{self.url}/_cluster/health", trust_env=False).json()
            return health.get("number_of_nodes") == len(self._peers)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


QUICK_START = "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1"


@contextmanager
def running(count=1, java_options=QUICK_START):
    """The nodes of one new cluster."""
    with tempfile.TemporaryDirectory(prefix="opensearch-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        # Linked here, since the prefix may lie in a folder that another user cannot enter.
        shutil.copytree(PREFIX, folder / "prefix", symlinks=True, copy_function=_link_or_copy)
        (folder / "prefix/libexec/opensearch/plugins").mkdir(exist_ok=True)
        (folder / "snapshots").mkdir()
        (folder / "snapshots").chmod(0o777)
        peers = {f"node{number}": free_port() for number in range(count)}
        nodes = [Node(folder, name, peers, java_options) for name in peers]
        started = []
        try:
            for node in nodes:
                node.start()
                started.append(node)
            eventually(lambda: all(node.has_joined() for node in nodes), patience=300)
            yield nodes
        finally:
            for node in started:
                node.kill()


def _link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


@cache
def shared():
    """One node for all the tests of this process."""
    if not PREFIX:
        pytest.skip("OpenSearch is not installed: run `make test-team`")
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(running())[0]
