import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aggregator.adapter import AggregatorError, Cursor, Record
from aggregator.sources import rss
from few_adapters import few_adapters
from loopback import Loopback
from reading import configured, only, read_unit
from scratch import ids

ATOM = """<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom"><title>Moss</title><entry>
<id>tag:moss.example,2026:1</id><title>Is a &lt;b&gt; bold?</title>
<link rel="edit" href="/edit"/><link href="/posts/1"/><author><name>Ada</name></author>
<published>2026-07-01T12:00:00+02:00</published><category term="plants"/><summary>Short</summary>
<content type="xhtml"><div xmlns="http://www.w3.org/1999/xhtml"><p>One</p><p>Two</p></div></content>
</entry></feed>"""


def channel(*items, prolog=""):
    inside = "".join(f"<item>{item}</item>" for item in items)
    namespace = 'xmlns:content="http://purl.org/rss/1.0/modules/content/"'
    return f'{prolog}<rss version="2.0" {namespace}><channel>{inside}</channel></rss>'


@pytest.fixture(scope="module")
def server():
    with Loopback(None) as server:
        yield server


@pytest.fixture(scope="module")
def read(server, tmp_path_factory):
    config = {"sources": {"rss": {"urls": [f"{server.url}/feed?key=hush"]}}}
    [adapter] = configured(rss.Rss, "rss", tmp_path_factory.mktemp("rss"), config)

    def read(content, cursor=None):
        server.answer = lambda _: (
            200,
            {},
            content.encode() if isinstance(content, str) else content,
        )
        return read_unit(adapter, next(adapter.units()), cursor)

    return read


def test_atom(read, server):
    [record] = only(Record, read(ATOM))
    assert (record.subject, record.body) == ("Is a <b> bold?", "One\n\nTwo")
    assert (record.url, record.tags) == (f"{server.url}/posts/1", ("plants",))
    assert record.keys == {"feed": "Moss", "author": "Ada"}
    assert record.created_at.isoformat() == "2026-07-01T10:00:00+00:00"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_rss_in_any_encoding_with_stray_entities(read, encoding):
    item = """<title>Café &amp; co</title><pubDate>Wed, 01 Jul 2026 10:00:00 GMT</pubDate>
    <description>Short&nbsp;one</description>
    <content:encoded><![CDATA[<p>Write <!ENTITY a "b"></p><script>no</script>]]>
    </content:encoded>"""
    prolog = f'<?xml version="1.0" encoding="{encoding}"?>'
    [record] = only(Record, read(channel(item, prolog=prolog).encode(encoding)))
    assert (record.subject, record.body) == ("Café & co", 'Write <!ENTITY a "b">')
    assert record.created_at.day == 1


def test_items_without_ids_or_dates_stay_apart_and_keep_their_time(read):
    feed = channel(*(f"<title>{t}</title><link>https://moss.example/</link>" for t in "ab"))
    first = read(feed)
    assert len({record.id for record in only(Record, first)}) == 2
    assert only(Record, read(feed, only(Cursor, first)[-1].state)) == only(Record, first)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_entities_are_never_expanded(read, encoding):
    prolog = f'<?xml version="1.0" encoding="{encoding}"?><!DOCTYPE rss [<!ENTITY a "expanded">]>'
    with pytest.raises(AggregatorError, match="defines XML entities"):
        read(channel("<title>&a;</title>", prolog=prolog).encode(encoding))
    disguised = channel("<title>&a;</title>", prolog=prolog.replace("?>", "?><!-- <a -->"))
    assert "expanded" not in str(read(disguised.encode(encoding)))


@pytest.mark.parametrize("content", ["<html><p>Moved</p></html>", "", "{}"])
def test_what_is_no_feed_is_named_without_its_secret(read, content):
    with pytest.raises(AggregatorError, match=r"127.0.0.1/feed is not RSS or Atom"):
        read(content)


@settings(max_examples=25)
@given(st.integers(0, len(ATOM)), st.integers(0, 40), st.binary(max_size=8))
def test_a_damaged_feed_is_read_or_explained(read, at, lost, noise):
    try:
        assert isinstance(read(ATOM[:at].encode() + noise + ATOM[at + lost :].encode())[-1], Cursor)
    except AggregatorError as error:
        assert "not RSS or Atom" in error.reason  # noqa: PT017


def test_items_stay_and_a_failing_feed_costs_only_itself(scratch):
    feed = {"etag": '"1"', "content": channel("<guid>1</guid><title>Lichen</title>")}

    def answer(request):
        if request.path == "/busy":
            return 429, {"retry-after": 3600}, b""
        if request.headers.get("if-none-match") == feed["etag"]:
            return 304, {}, b""
        return 200, {"etag": feed["etag"]}, feed["content"].encode()

    with Loopback(answer) as server:
        feeds = f'busy = "{server.url}/busy"\ntypo = "moss"\ngarden = "{server.url}/feed"'
        scratch.configure(f"[sources.rss.feeds]\n{feeds}")
        with few_adapters("rss"), scratch.memory() as memory:
            server.forget()
            report = str(memory.ingest(["rss"]))
            assert server.statuses == [304]
            assert "feed busy is spent" in report
            assert "Feed typo is not" in report
            feed = {"etag": '"2"', "content": channel("<guid>2</guid><title>Fern</title>")}
            memory.ingest()
            assert len(ids(memory.search("feed:garden lichen OR fern"))) == 2


def test_an_atom_entry_without_an_author_has_its_sources_or_its_feeds(read):
    ada = "<author><name>Ada</name></author>"
    feed = ATOM.replace("<entry>", "<author><name>Grace</name></author><entry>")
    for entry, author in ((ada, "Ada"), (f"<source>{ada}</source>", "Ada"), ("", "Grace")):
        [record] = only(Record, read(feed.replace(ada, entry)))
        assert record.keys["author"] == author
