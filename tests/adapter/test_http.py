import gzip
import socketserver
import subprocess
import sys
import threading
import time
from email.utils import formatdate

import pytest

from aggregator.adapter import AggregatorError
from aggregator.adapter.http import Http, RateLimited, Unavailable
from loopback import Loopback


@pytest.fixture
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    return waits


def get(*replies, **options):
    """The last reply is repeated."""
    left = list(replies)
    with (
        Loopback(lambda _: left.pop(0) if left[1:] else left[0]) as server,
        Http("the server", **options) as http,
    ):
        return http.get(server.url)


def test_the_adapter_interface_does_not_load_httpx(scratch):
    code = "import sys, aggregator.sources.github, aggregator.sources.rss; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-Pc", code], env=scratch.env, text=True)
    assert {"aggregator.adapter", "httpx", "feedparser"} & set(loaded.split()) == {
        "aggregator.adapter"
    }


@pytest.mark.parametrize("fault", [None, (502, {}, b""), (429, {"retry-after": 2}, b"")])
def test_a_passing_fault_is_retried_and_a_lasting_one_is_not_for_ever(fault, waits):
    assert get(fault, (200, {}, b"fine")).content == b"fine"
    waits.clear()
    with pytest.raises((Unavailable, RateLimited)):
        get(fault)
    assert len(waits) == 2


@pytest.mark.parametrize("form", ["seconds", "date", "reset"])
def test_a_long_wait_is_raised_and_not_slept(form, waits):
    until = time.time() + 3600
    headers = {
        "seconds": {"retry-after": 3600},
        "date": {"retry-after": formatdate(until, usegmt=True)},
        "reset": {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(until)},
    }
    with pytest.raises(RateLimited) as raised:
        get((403, headers[form], b""))
    assert raised.value.until == pytest.approx(until, abs=60)
    assert not waits


def test_a_silent_server_times_out(waits):
    over = threading.Event()
    with Loopback(lambda _: over.wait() and None) as server, Http("it", timeout=0.02) as http:
        with pytest.raises(Unavailable, match="timed out"):
            http.get(server.url)
        over.set()


def test_the_size_limit_counts_unpacked_bytes():
    with pytest.raises(AggregatorError, match="over the limit of 5,000 bytes"):
        get((200, {"content-encoding": "gzip"}, gzip.compress(bytes(10**6))), max_bytes=5000)


def test_redirects_end():
    with pytest.raises(AggregatorError, match="more than 10 redirects"):
        get((302, {"location": "/"}, b""))


def test_a_token_stays_with_its_host_scheme_and_port():
    with Loopback(lambda _: (200, {}, b"")) as other, Loopback(None) as home:
        renamed, secure = home.url.replace("127.0.0.1", "localhost"), "https" + home.url[4:]
        for elsewhere in (other.url, renamed, secure):
            home.answer = lambda _, to=elsewhere: (301, {"location": to}, b"")
            with Http("it", token=(home.url, "secret")) as http:
                for url in (home.url, elsewhere):
                    with pytest.raises(AggregatorError, match="token may not go"):
                        http.get(url)
        assert (len(home.requests), other.requests) == (3, [])


def test_a_malformed_token_is_not_quoted():
    with pytest.raises(AggregatorError) as raised:
        Http("it", token=("http://127.0.0.1", "sec\nret"))
    assert "sec" not in str(raised.value)


class Socks(socketserver.StreamRequestHandler):
    """A SOCKS5 proxy that answers in the place of whichever host is named."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        host = self.rfile.read(self.rfile.read(5)[4] + 2)[:-2]
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n" + host)


def test_a_socks_proxy_is_used_and_another_kind_refused(scratch):
    with socketserver.TCPServer(("127.0.0.1", 0), Socks) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        address = f"127.0.0.1:{proxy.server_address[1]}"
        with scratch.environment(ALL_PROXY=f"socks5://{address}"), Http("the feed") as http:
            assert http.get("http://feed.invalid/").content == b"feed.invalid"
    with (
        scratch.environment(ALL_PROXY=f"socks4://ada:hush@{address}"),
        pytest.raises(AggregatorError, match="HTTP or SOCKS5") as refusal,
    ):
        Http("the feed")
    assert "hush" not in str(refusal.value)
