"""The executor: running a plan for one page of results."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import replace

from aggregator.query.plan import Has, Plan
from aggregator.replies import Fields, Mode, SearchReply, SearchRow
from aggregator.search import byte_budget, notices, paging
from aggregator.search.compiler import CompiledQuery
from aggregator.search.ordering import Ordering
from aggregator.search.paging import PageCursor, ResultSet, ResultStore, write_token
from aggregator.search.presentation import LEADING_ROWS, Links, Presenter
from aggregator.search.ranking import Ranking
from aggregator.store.protocol import Snapshot, Step
from aggregator.text.external import escape
from aggregator.text.prose import truncate
from aggregator.util.caller import Caller
from aggregator.util.clock import zone_named

MAX_PAGE_SIZE = 1_000
DEFAULT_PAGE_SIZES = {"summary": 200, "full": 40}
MAX_BYTES = 36_000
MAX_RANKED_SUMMARY_BYTES = 6_500
MAX_WORDS = 32

_MAX_NOTICE = 1_500
_SHORTEST_ROW_BYTES = 300
_CUT = "The body is cut; "


@dataclass(frozen=True)
class Request:
    """How a caller wants the page."""

    fields: Fields
    drilldown: bool
    page_size: int | None
    limit_bytes: bool


class Executor:
    """One page of one search: it compiles the plan, orders the results and fills the reply."""

    def __init__(
        self,
        plan: Plan,
        request: Request,
        cursor: PageCursor,
        snapshot: Snapshot,
        result_sets: ResultStore,
        caller: Caller,
    ) -> None:
        self._plan = plan = with_rarest_words(plan, snapshot)
        self._request = request
        self._cursor = cursor
        self._result_sets = result_sets
        self._frozen = paging.load(cursor.order, result_sets) if cursor.order else None
        self._query = CompiledQuery(
            plan, snapshot, caller, self._frozen.left_out if self._frozen else None
        )
        self._ranking = Ranking(self._query)
        self._lists_observations = "sessions" in plan.paths and (
            request.drilldown or self._query.names_observations
        )
        self._is_ranked_summary = request.fields == "summary" and plan.sort == "relevance"
        self._ordering = Ordering(self._query, self._ranking, self._lists_observations)

    def reply(
        self, links: Links, warnings: list[str], if_empty: Callable[[], list[str]]
    ) -> SearchReply:
        """`warnings` say what is missing from any result; `if_empty` what may explain none."""
        if not self._frozen:
            self._query.snapshot.expect(notices.requests(self._query, self._lists_observations))
        order = self._frozen or self._ordering.fix()
        said = [*warnings, *self._plan.notices]
        if not self._frozen:
            said += self._ranking.warnings
            said += notices.about(self._query, self._ranking, order, self._lists_observations)
            said += if_empty() if not order.exact else []
        said += self._query.identities.notices
        notice = escape(truncate(" ".join(dict.fromkeys(said)), _MAX_NOTICE))

        mode: Mode = (
            "records" if order.has_records or self._plan.paths == ("records",) else "sessions"
        )
        reply = SearchReply(
            ok=True,
            mode="observations" if self._lists_observations else mode,
            total=order.total,
            records=[],
        )
        after, cut = self._fill(reply["records"], order, links, self._room(notice))
        if notice or cut:
            reply["notice"] = f"{notice} {cut}".strip()
        if after:
            after.order = after.order or paging.save(order, self._result_sets)
            reply["next_page_token"] = write_token(after)
        return reply

    def _room(self, notice: str) -> int | None:
        request = self._request
        if not request.limit_bytes:
            return None
        is_brief = self._is_ranked_summary and not request.page_size
        limit = MAX_RANKED_SUMMARY_BYTES if is_brief else MAX_BYTES
        return byte_budget.room_for_rows(limit, notice, write_token(self._cursor))

    def _fill(
        self, rows: list[SearchRow], order: ResultSet, links: Links, room: int | None
    ) -> tuple[PageCursor | None, str]:
        """Add rows while they fit. Returns where the next page starts, and any note about a cut."""
        request, cursor = self._request, self._cursor
        size = min(request.page_size or DEFAULT_PAGE_SIZES[request.fields], MAX_PAGE_SIZE)
        presenter = Presenter(self._query, self._ranking, request.fields, zone_named(cursor.zone))
        page = list(self._ordering.entries(order, cursor, size))
        most = len(page) if room is None else room // _SHORTEST_ROW_BYTES
        presenter.read_ahead([entry for entry, _ in page[:most]])
        leading: list[SearchRow | None] = []
        if self._is_ranked_summary and not self._lists_observations and cursor.given < LEADING_ROWS:
            leading = presenter.leading_rows(order.head[:LEADING_ROWS], links, room)
            leading = leading[cursor.given :][: len(page)]
        shown = chain(leading, presenter.rows([entry for entry, _ in page[len(leading) :]], links))
        for row, (_, after) in zip(shown, page, strict=True):
            if row is None:
                cursor = after
                continue
            if cursor.offset and request.fields == "full":
                row["content"] = row.get("content", "")[cursor.offset :]
            if room is not None and (room := room - byte_budget.size(row)) < 0:
                if rows:
                    return cursor, ""
                rows.append(row)
                return self._cut(row, room + byte_budget.size(row), order, cursor, after)
            rows.append(row)
            cursor = after
        is_over = cursor.given >= order.total or cursor is self._cursor
        return None if is_over else cursor, ""

    def _cut(
        self, row: SearchRow, room: int, order: ResultSet, cursor: PageCursor, after: PageCursor
    ) -> tuple[PageCursor | None, str]:
        """Shorten a row that overflows a page on its own."""
        whole = row.get("content", "")
        elsewhere = f"to read all of it, search id:{row['stable_id']} with fields=full."
        kept = byte_budget.cut(row, room - byte_budget.text_size(_CUT + elsewhere))
        is_named = any(isinstance(c, Has) and c.key == "id" for c in self._plan.strict.operands)
        if is_named and self._request.fields == "full" and 0 < kept < len(whole):
            return replace(cursor, offset=cursor.offset + kept), _CUT + "next_page_token reads on."
        note = _CUT + elsewhere if kept < len(whole) else ""
        return after if after.given < order.total else None, note


def explanation(plan: Plan, steps: list[Step]) -> dict[str, Any]:
    """A plan as plain data, with the steps that its search ran and the tables that those read."""
    read = [table for step in steps if step["sql"] for table in step["on"].split(", ")]
    fields: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(plan))
    return {"ok": True, "tables": list(dict.fromkeys(read)), **fields, "steps": steps}


def with_rarest_words(plan: Plan, snapshot: Snapshot) -> Plan:
    if len(plan.words) <= MAX_WORDS:
        return plan
    rows = snapshot.doc_freqs("text", [word for text in plan.words for word in text.words if word])
    rarity = {text: min(rows.get(word, 0) for word in text.words if word) for text in plan.words}
    present = sorted((text for text in plan.words if rarity[text]), key=rarity.__getitem__)
    # One word that is nowhere stays, so that a row without it is not passed off as exact.
    absent = [text for text in plan.words if not rarity[text]][:1]
    kept = (*absent, *present)[:MAX_WORDS]
    notice = f"The text is long, so only its {len(kept)} rarest words were searched for."
    return replace(plan, words=kept, notices=(*plan.notices, notice))
