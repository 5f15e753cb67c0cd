"""After any changes, the journal replays to the archive, and the index equals a new one."""

import random
import shutil
from contextlib import closing

import pytest
import tantivy

from aggregator.store.local import documents
from aggregator.store.local.store import Store
from aggregator.util.locations import Locations
from claude_code_files import Project, call, reply, result, user
from leaks import rows_of
from scratch import Scratch, every_row

pytestmark = pytest.mark.slow

WORDS = ["heron", "osprey", "plover", "curlew", "dunlin", "avocet"]
RULES = ["", 'exclude = ["/work/other"]', '[redact]\nbird = "plover"', 'private = ["/work/other"]']


class Changes:
    """Each public method makes one kind of change."""

    def __init__(self, scratch, memory, seed):
        self._scratch, self._memory, self._chance = scratch, memory, random.Random(seed)
        self._files = {name: [] for name in ("one", "two", "three")}
        self._number = 0

    def _text(self):
        return " ".join(self._chance.choices(WORDS, k=self._chance.choice([3, 5, 1500])))

    def _any(self, dsl, **options):
        rows = every_row(self._memory, dsl, **options)
        return self._chance.sample(sorted(row["stable_id"] for row in rows), min(len(rows), 1))

    def append(self, name=None):
        name = name or self._chance.choice(list(self._files))
        lines, at = self._files[name], self._number + 1
        self._number += 4
        folder = {"cwd": "/work/other"} if name == "three" else {}
        earlier = [line["uuid"] for line in lines[3::4]] or [None]
        prompt = user(at, self._text(), **folder)
        prompt["parentUuid"] = self._chance.choice(earlier[-2:])  # which may rewind
        lines += [
            prompt,
            call(at + 1, "Bash", {"command": f"echo {self._chance.choice(WORDS)}"}, **folder),
            result(at + 2, at + 1, self._text(), **folder),
            reply(at + 3, self._text(), **folder),
        ]
        Project(self._scratch.home).write(name, *lines)

    def rewrite(self):
        name = self._chance.choice(list(self._files))
        del self._files[name][-4:]
        self._number -= 4
        self.append(name)

    def forget(self):
        for one in self._any("", drilldown=self._chance.random() < 0.8):
            self._memory.forget([one])

    def tag(self):
        for one in self._any("source:claude-code") + self._any("source:notes"):
            self._memory.update(one, add_tags=[self._chance.choice(WORDS)], title=self._text()[:30])

    def note(self):
        self._memory.add_note(self._text())

    def page(self):
        page = self._scratch.home / "wiki" / f"{self._chance.randrange(2)}.md"
        if page.exists() and self._chance.random() < 0.4:
            page.unlink()
        else:
            page.write_text(self._text())

    def rule(self, rule=None):
        rule = self._chance.choice(RULES) if rule is None else rule
        self._scratch.configure(f'{rule}\n[folders]\nwiki = "~/wiki"')


def tables(data):
    own = " WHERE name NOT IN ('journal', 'recovery')"
    names = [name for (name,) in rows_of(data, "SHOW TABLES")]
    parts = [f"SELECT '{n}', t::VARCHAR FROM {n} t{own if n == 'facts' else ''}" for n in names]
    return sorted(rows_of(data, " UNION ALL ".join(parts)))


def index_of(data):
    """For each word and label, the stored rows of the documents that have it."""
    index = tantivy.Index.open(str(data / "index"))
    documents.register_tokenizers(index)
    searcher, found = index.searcher(), {}
    for field in ("text", "subwords", "facets"):
        for term, _ in searcher.terms_with_prefix(field, ""):
            query = tantivy.Query.term_query(documents.SCHEMA, field, term)
            hits = searcher.search(query, searcher.num_docs).hits
            if hits:
                found[field, term] = sorted(
                    searcher.doc(at).get_first("row") or b"" for _, at in hits
                )
    return found


@pytest.mark.parametrize("seed", [1, 2])
def test_what_is_rebuilt_equals_what_was_kept_up(scratch, tmp_path, seed):
    (scratch.home / "wiki").mkdir()
    kinds = ["append", "append", "rewrite", "tag", "note", "page", "rule"]
    chance = random.Random(seed)
    with scratch.memory() as memory:
        changes = Changes(scratch, memory, seed)
        changes.rule("")
        for name in ("one", "two", "three"):
            changes.append(name)
        # Forgetting writes the journal and the index anew, so most changes come after it.
        for kind in [*chance.sample(kinds, 3), "forget", *chance.sample(kinds * 2, 14)]:
            memory.ingest()
            getattr(changes, kind)()
        memory.ingest()
    rebuilt = Scratch(tmp_path / "rebuilt")
    rebuilt.data.mkdir()
    shutil.copy(scratch.data / "archive.journal", rebuilt.data)
    with closing(Store(Locations(rebuilt.data), None, lambda: None)) as store:
        store.index.rebuild()
    assert tables(rebuilt.data) == tables(scratch.data)
    assert index_of(rebuilt.data) == index_of(scratch.data)
