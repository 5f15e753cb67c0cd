"""Taking out of every source's prompts what a person did not type. It is kept as `system`.

Wrappers are known by their tags, or learnt when they recur in several sessions. The prompts that
were stored before one was learnt are then corrected too.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import TypeGuard

import msgspec
from msgspec.structs import replace

from aggregator.ingest.batch import Batch
from aggregator.model import Item, Observation, Unit
from aggregator.store.catalog import Catalog
from aggregator.store.local.archive import Archive
from aggregator.store.rows import LOCAL, ObservationRow, SessionRow, SourceRow, hashed_key, key_hash
from aggregator.text import templates
from aggregator.text.prompts import plan_title, without_wrappers
from aggregator.text.templates import MIN_CHARACTERS, MIN_SESSIONS, SIDES, Side
from aggregator.util.clock import from_micros

_FACT = "prompt templates"
_EDGES_A_SESSION = 8
_SAMPLES = 12
_OLD_SESSIONS_A_BATCH = 500

_Name = tuple[str, str]


class Boilerplate:
    """Splits the prompts of one transaction. `session` gives the row to change."""

    def __init__(
        self,
        archive: Archive,
        catalog: Catalog,
        sources: Mapping[str, SourceRow],
        session: Callable[[str, str], SessionRow],
    ) -> None:
        self._archive = archive
        self._catalog = catalog
        self._sources = sources
        self._session = session

    def split(self, batches: list[Batch]) -> list[Batch]:
        """The batches with their prompts split, after others that correct stored prompts."""
        old = (row for row in self._catalog.sessions.values() if row.subject_rank is None)
        stored = self._stored_prompts(islice(old, _OLD_SESSIONS_A_BATCH))
        stored += self._stored_prompts(self._learn([*stored, *batches]))
        return [
            Batch(one.source, one.unit, list(self._items(one)), one.revising, one.host)
            for one in [*stored, *batches]
        ]

    @cached_property
    def _templates(self) -> dict[int, set[int]]:
        """By the edge of the prompts that have them."""
        return msgspec.json.decode(self._archive.fact(_FACT) or "{}", type=dict[int, set[int]])

    def _items(self, batch: Batch) -> Iterator[Item]:
        for item in batch.items:
            if not _is_prompt(item):
                yield item
                continue
            blocks, typed = self._cut(item.text)
            if blocks and not typed:
                yield replace(item, type="system")
                continue
            for block in blocks:  # named by its text, since another may be learnt later
                key = f"{key_hash(batch.source.name, item.key)}:{templates.edge(block, 'start')}"
                yield replace(item, key=key, type="system", text=block, part_of=item.key)
            yield replace(item, type="system" if plan_title(typed) else "user", text=typed)

    def _cut(self, prompt: str) -> tuple[list[str], str]:
        wrappers, typed = without_wrappers(prompt)
        blocks = [wrappers]
        for side in SIDES:
            while len(typed) >= MIN_CHARACTERS:
                template = self._templates.get(templates.edge(typed, side))
                if not template or not (parts := templates.cut(typed, side, template))[0]:
                    break
                blocks.append(parts[0])
                typed = parts[1]
        return list(filter(None, blocks)), typed

    def _learn(self, batches: list[Batch]) -> list[SessionRow]:
        """Learn the templates that these batches show, and return the stored sessions with one."""
        new = self._note_edges(batches)
        if not new:
            return []
        holders = defaultdict(list)
        for row in self._catalog.sessions.values():
            for edge in row.prompt_edges:
                holders[edge].append(row)
        recurring: dict[tuple[int, Side], list[int]] = {}
        for (edge, side), prompts in new.items():
            others = [r.id for r in holders[edge] if (r.source, r.session_id) not in prompts]
            if len(prompts) + len(others) >= MIN_SESSIONS:
                recurring[edge, side] = sorted(others)[-_SAMPLES:]
        stored = self._samples({one for sessions in recurring.values() for one in sessions})
        affected: dict[int, SessionRow] = {}
        for (edge, side), sessions in recurring.items():
            earlier = (stored[one, edge] for one in sessions if (one, edge) in stored)
            samples = [*islice(new[edge, side].values(), _SAMPLES), *earlier]
            if template := templates.learn(samples, side):
                self._templates[edge] = template | self._templates.get(edge, set())
                self._archive.set_fact(_FACT, msgspec.json.encode(self._templates).decode())
                affected |= {row.id: row for row in holders[edge]}
        return list(affected.values())

    def _note_edges(self, batches: list[Batch]) -> dict[tuple[int, Side], dict[_Name, str]]:
        """For each edge of a long prompt, one such prompt from each session."""
        found: dict[tuple[int, Side], dict[_Name, str]] = defaultdict(dict)
        for batch in batches:
            for item in filter(_is_prompt, batch.items):
                typed = self._cut(item.text)[1]
                if len(typed) < MIN_CHARACTERS or plan_title(typed):
                    continue
                row = self._session(batch.source.name, item.session_id)
                if row.withheld:
                    continue
                for side in SIDES:
                    edge = templates.edge(typed, side)
                    found[edge, side].setdefault((row.source, row.session_id), typed)
                    if edge not in row.prompt_edges and len(row.prompt_edges) < _EDGES_A_SESSION:
                        row.prompt_edges += (edge,)
        return found

    def _samples(self, sessions: set[int]) -> dict[tuple[int, int], str]:
        """By session and edge. One query serves all, since each decompresses much of the table."""
        rows = self._archive.table(ObservationRow).find(session=sessions, type="user")
        return {
            (row.session, templates.edge(row.text, side)): row.text
            for row in rows
            for side in SIDES
        }

    def _stored_prompts(self, sessions: Iterable[SessionRow]) -> list[Batch]:
        """Their prompts, as if they were read again. Their files may be gone."""
        batches = {}
        for row in sessions:
            self._session(row.source, row.session_id)
            if source := self._sources.get(row.source):
                unit = Unit(row.unit or "", "", from_micros(row.last_ts or 0))
                batches[row.id] = Batch(source, unit, [], False, next(iter(row.hosts), LOCAL))
        for one in self._archive.table(ObservationRow).find(session=batches.keys(), type="user"):
            if not one.echo:
                key, time = hashed_key(one.key), from_micros(one.ts)
                prompt = Observation(one.session_id, key, "user", one.text, time, one.model)
                batches[one.session].items.append(prompt)
        return list(batches.values())


def _is_prompt(item: Item) -> TypeGuard[Observation]:
    return isinstance(item, Observation) and item.type == "user" and not item.part_of
