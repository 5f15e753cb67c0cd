"""A team for a test: indices of its own, real servers, and members on scratch machines."""

import json
import secrets
import ssl
import subprocess
import threading
from contextlib import ExitStack, closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from unittest import mock

import httpx

from aggregator.engine import Engine
from aggregator.service.calls import call_method, call_tool
from aggregator.store.opensearch.cluster import Cluster, Settings
from aggregator.store.opensearch.directory import Directory
from aggregator.team import patience
from aggregator.util.locations import Locations
from few_adapters import few_adapters
from scratch import COMMAND, Scratch
from search.histories import History


class Server:
    """`aggregator team serve`, in a process of its own."""

    def __init__(self, scratch, *options):
        if not (scratch.data / "config.toml").exists():
            scratch.configure('[models]\nreranker = ""\n')
        self.log = scratch.data / "output"
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen(
                [COMMAND, "team", "serve", "--port", "0", *map(str, options)],
                env=scratch.env,
                cwd=scratch.home,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.url = self.process.stdout.readline().removeprefix("Serving ").strip()
        assert self.url, self.log.read_text()
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self.http.close()

    def request(self, token, method, path, **options):
        headers = {"Authorization": f"Bearer {token}", **options.pop("headers", {})}
        return self.http.request(method, path, headers=headers, **options)

    def mcp(self, token, method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        accepted = {"Accept": "application/json, text/event-stream"}
        return self.request(token, "POST", "/mcp", json=message, headers=accepted)

    def text(self, token, tool, /, **arguments):
        response = self.mcp(token, "tools/call", name=tool, arguments=arguments)
        return response.raise_for_status().json()["result"]["content"][0]["text"]

    def search(self, token, dsl, **arguments):
        return json.loads(self.text(token, "aggregator_search_memory", dsl=dsl, **arguments))

    def metric(self, name):
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


class Machine:
    """One member's machine, with its engine in this process. Other attributes are `Memory`'s."""

    def __init__(self, scratch, name, token):
        self.scratch, self.name, self.token = scratch, name, token
        self.history = History(scratch)
        self.caller = {"home": str(scratch.home), "folder": str(scratch.home), "zone": "UTC"}
        self.start()

    def start(self):
        with self.scratch.environment(), few_adapters("git", "chatgpt"):
            self.engine = Engine(Locations(), self.caller)

    def close(self):
        self.engine.close()

    def __getattr__(self, method):
        def call(*args, **kwargs):
            return call_method(self.engine, method, {"args": args, "kwargs": kwargs}, self.caller)

        return call

    def text(self, tool, /, folder=None, **arguments):
        caller = self.caller | ({"folder": str(folder)} if folder else {})
        return call_tool(self.engine, tool, arguments, caller)["content"][0]["text"]

    def share(self, what, readers=None, extras=()):
        self.ingest()
        self.team_share(what, readers=readers, extras=list(extras))
        return self.team_sync()


class Team(ExitStack):
    """All that it starts ends with it."""

    def __init__(self, folder, urls, *options):
        super().__init__()
        self._folder, self._made = folder, 0
        self.urls, self.prefix = urls, f"test{secrets.token_hex(4)}"
        self._options = ["--index-prefix", self.prefix, *options]
        self.cluster = self.enter_context(closing(Cluster(Settings(urls, prefix=self.prefix))))
        self.callback(self._drop_indices)
        # So that a slow machine does not change what a test is answered.
        self.enter_context(mock.patch.object(patience, "USUAL_SECONDS", 60))
        self.tokens = {}
        self.server = self.serve()

    def _drop_indices(self):
        with self.cluster.asking() as client:
            client.indices.delete(index=f"{self.prefix}-*")

    def scratch(self):
        self._made += 1
        scratch = Scratch(self._folder / str(self._made))
        self.callback(scratch.stop)
        return scratch

    def serve(self, *options, urls=None, scratch=None):
        cluster = ["--opensearch", ",".join(urls or self.urls), *self._options]
        return self.enter_context(closing(Server(scratch or self.scratch(), *cluster, *options)))

    def command(self, *arguments):
        """One of the lead's."""
        cluster = ["--opensearch", ",".join(self.urls), *self._options]
        return self.scratch().run("team", *arguments, *cluster)

    def token(self, name):
        if name not in self.tokens:
            self.tokens[name] = Directory(self.cluster).add_member(name)
        return self.tokens[name]

    def machine(self, name, host="laptop", url=None, scratch=None):
        machine = Machine(scratch or self.scratch(), name, self.token(name))
        self.enter_context(closing(machine))
        machine.team_join(url or self.server.url, machine.token, host=host)
        return machine

    def proxy(self, *targets, tls=None):
        return self.enter_context(proxied(targets, tls))


class Passed(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Proxy:
    """It passes each request on to the first of its targets that answers, and keeps a copy.

    `meddle(request, pass_on)` may answer in their place, or give None to hang up.
    """

    def __init__(self, targets):
        self.targets = list(targets)
        self.passed = []
        self.meddle = lambda request, pass_on: pass_on(request)
        self.http = httpx.Client(timeout=120, trust_env=False)

    def pass_on(self, request):
        method, path, headers, body = request
        for target in self.targets:
            try:
                return self.http.request(method, target + path, headers=headers, content=body)
            except httpx.TransportError:
                continue
        return httpx.Response(502)


@contextmanager
def proxied(targets, tls):
    """`tls` is a certificate and its key."""
    proxy = Proxy(targets)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            kept = ("authorization", "content-type")
            headers = {name: value for name, value in self.headers.items() if name.lower() in kept}
            proxy.passed.append(request := Passed(self.command, self.path, headers, body))
            if (response := proxy.meddle(request, proxy.pass_on)) is None:
                self.close_connection = True
                return
            self.send_response(response.status_code)
            for name in {"content-type", "retry-after"}.intersection(response.headers):
                self.send_header(name, response.headers[name])
            self.send_header("Content-Length", len(response.content))
            self.end_headers()
            self.wfile.write(response.content)

        do_GET = do_POST = do_PUT = do_DELETE = answer

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *_: None  # a client may leave in the middle of a reply
    if tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*tls)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    proxy.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield proxy
    finally:
        server.shutdown()
        server.server_close()
        proxy.http.close()
