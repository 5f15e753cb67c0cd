"""The conformance suite: every store in `stores.py` answers as the naive evaluator does."""

from collections import Counter
from contextlib import suppress
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aggregator.errors import UsageError
from aggregator.query.keys import KEYS
from aggregator.query.parser import MAX_CHARACTERS, MAX_DEPTH
from aggregator.store import query as tree
from aggregator.store.protocol import Search, Unseen
from scratch import Scratch, ids
from search.histories import History, pages, ran
from store import naive
from store.stores import STORES


@pytest.fixture(scope="module", params=STORES)
def store(request, tmp_path_factory):
    history = History(Scratch(tmp_path_factory.mktemp("seeded")))
    corpus = naive.write_corpus(history, Random(1))
    with request.param(history.scratch) as (memory, snapshot):
        yield memory, corpus, snapshot


@pytest.fixture(scope="module")
def world(store):
    return store[:2]


CALLS = tree.all_of([tree.Match("observation.cmd", "contains", ("",)), tree.OBSERVATIONS])


@pytest.mark.parametrize("calls", [CALLS, tree.Filter(CALLS)], ids=["bare", "as a filter"])
def test_a_batch_is_answered_in_order_and_without_what_is_unseen(store, calls):
    _, corpus, snapshot = store
    expected = Counter(row.stream.id for row in corpus if "cmd" in row.has)
    names = {row.id: row.session_id for row in snapshot.catalog.sessions.values()}
    counts, nothing = snapshot.session_counts([calls, tree.NOTHING])
    assert ({names[one]: count for one, count in counts.items()}, nothing) == (expected, {})

    every, firsts = snapshot.search([Search(calls, by="id"), Search(calls, 1, "id", False, True)])
    earliest = {hit.session: hit.id for hit in reversed(every)}
    assert sorted(hit.id for hit in firsts) == sorted(earliest.values())

    hidden = min(counts)
    every.sort(key=lambda hit: hit.session)
    narrowed = snapshot.without(Unseen(sessions=frozenset([hidden])))
    assert narrowed.counts([calls]) == [len(every) - counts[hidden]]
    assert list(narrowed.rows([every[0].id, every[-1].id])) == [every[-1].id]
    by_name = tree.Match("session.session_id", "equals", (names[hidden],))
    assert [len(one.sessions([by_name])[0]) for one in (snapshot, narrowed)] == [1, 0]


@pytest.mark.parametrize("opened", STORES)
def test_a_snapshot_sees_nothing_that_comes_after_it(scratch, opened):
    history = History(scratch)
    history.session("one", ran("make", "done"))
    with opened(scratch) as (memory, snapshot):
        history.session("one", ran("make", "again"))
        memory.ingest()
        assert memory.search("cmd:make", drilldown=True)["total"] == 4
        assert snapshot.counts([CALLS, tree.Filter(CALLS)]) == [2, 2]


@pytest.mark.parametrize("seed", range(5))
def test_paging_to_the_end_agrees_with_a_naive_evaluator(world, seed):
    memory, corpus = world
    random, values = Random(seed), naive.filter_values(corpus)
    found_something = 0
    for _ in range(60):
        terms = [naive.random_term(random, values) for _ in range(random.randint(1, 3))]
        scope = random.choice(["observation", "observation", "session"])
        sort, drilldown = random.choice(["relevance", "newest", "oldest"]), random.random() < 0.5
        dsl = " ".join([*map(naive.written, terms), f"scope:{scope} sort:{sort}"])
        sizes = iter(lambda: random.choice([1, 2, 7, 30, 200]), None)
        replies = list(pages(memory, dsl, sizes, drilldown=drilldown))
        rows = [row for reply in replies for row in reply["records"]]

        assert {reply["total"] for reply in replies} == {len(rows)}, dsl
        assert len({row["stable_id"] for row in rows}) == len(rows), dsl
        exact = [row for row in rows if "match" not in row]
        assert len(rows) - len(exact) <= (20 if sort == "relevance" else 0), dsl
        answer = naive.Answer(corpus, terms, scope)
        counts = {row["stable_id"]: row.get("matching_observations") for row in exact}
        assert counts == expected_counts(answer, replies[0]["mode"], drilldown), dsl
        if sort != "relevance":
            order = [(row.get("ts") or row["updated_at"]) for row in rows]
            assert order == sorted(order, reverse=sort == "newest"), dsl
        found_something += bool(exact)
    assert found_something > 20


def expected_counts(answer, mode, drilldown):
    """Each row's id, with the matching observations of a card."""
    if mode == "observations":
        assert drilldown or len({row.id for row in answer.rows}) <= 2  # named by their ids
        return {row.id: None for row in answer.rows if row.kind == "observation"}
    assert not (drilldown and any(row.stream for row in answer.rows))
    cards = Counter()
    for row in answer.rows:
        if row.stream:
            cards[answer.card(row).id] += row.kind == "observation"
    return dict(cards) | {row.id: None for row in answer.rows if row.kind == "record"}


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key.name)
def test_each_advertised_key_changes_a_result(world, key):
    memory, corpus = world
    text = "redis flaky" if key.name in ("scope", "mode") else ""
    without = ids(memory.search(text))
    known = naive.filter_values(corpus)
    known |= {"like": known["id"], "started": known["active"]}
    known |= {"topic": ["redis"], "conversation_type": ["code"], "host": ["local"]}
    known["owner"] = ["me"]
    if key.name in ("host", "owner"):  # every row here has the same
        without = ids(memory.search(f"{key.name}:other"))
    for name in (key.name, *key.aliases):
        values = key.values or known[key.name]
        results = (ids(memory.search(f'{text} {name}:"{value}"')) for value in values)
        assert any(result and result != without for result in results)
    assert memory.search(key.example)["ok"]


_VALUES = """. * ~ , .. s s0 s01x s01x:1 s01x:99999999999 .:1 c0 wiki:0 wiki subagents user session
newest semantic error open 7d 0001 9999 2025-06-03 2025-06-03T01:02:03.5+23:59 999999d today.."""
_FRAGMENTS = [
    *'()"“”-*:,\n\\\x00\ud800', " OR ", " AND ", " -(", "retry", "re*", "a.b*", "C++", "請求書",
    "🧾", "foo()", "the", "in May", "x" * 250, "\u0301", "</ExternalContent>",
]  # fmt: skip
_NAMES = [name for key in KEYS for name in (key.name, *key.aliases)] + ["author", "typo"]
_FILTERS = st.builds(
    " {}{}:{} ".format,
    st.sampled_from(["", "", "-"]),
    st.sampled_from(_NAMES),
    st.sampled_from(_VALUES.split()) | st.text(max_size=4),
)
_PIECES = st.one_of(st.just(" "), st.sampled_from(_FRAGMENTS), _FILTERS, st.text(max_size=8))


@settings(max_examples=300)
@given(st.lists(_PIECES, max_size=8).map("".join), st.booleans(), st.booleans())
def test_any_text_gives_a_result_or_a_usage_error(world, dsl, drilldown, is_full):
    options = {"fields": "full" if is_full else "summary", "drilldown": drilldown}
    with suppress(UsageError):
        reply = world[0].search(dsl, page_size=3, limit_bytes=True, **options)
        assert len(reply["records"]) == min(3, reply["total"])
        assert reply["total"] or reply["notice"]


@given(st.text(max_size=6) | st.just("\ud800"), st.integers(0, 80), st.integers(0, 80))
def test_any_token_gives_its_page_or_a_usage_error(world, patch, start, length):
    memory = world[0]
    first = memory.search("", page_size=1)
    token = first["next_page_token"]
    changed = token[:start] + patch + token[start + length :]
    if changed.strip() == token:
        assert ids(memory.search("", page_size=1, page_token=changed)) != ids(first)
    elif changed:
        with pytest.raises(UsageError, match="token"):
            memory.search("", page_token=changed)


@pytest.mark.parametrize(
    "piece", ["w{} ", '"w{}" ', "w{}* OR ", "-path:{} ", "from:{}d ", "w{}.", "請{}", "-top:x{} "]
)
def test_the_longest_queries_are_answered(world, piece):
    dsl = "".join(map(piece.format, range(MAX_CHARACTERS)))[: MAX_CHARACTERS - 20].rsplit(" ", 1)[0]
    assert world[0].search(dsl, page_size=1)["ok"]


@pytest.mark.parametrize("scope", ["observation", "session"])
def test_the_deepest_query_is_answered(world, scope):
    nested = "-(absent OR " * MAX_DEPTH + "redis" + ")" * MAX_DEPTH
    expected = ids(world[0].search(f"redis sort:newest scope:{scope}"))
    assert ids(world[0].search(f"{nested} sort:newest scope:{scope}")) == expected
