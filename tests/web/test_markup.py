import pytest
from hypothesis import given
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from aggregator.web import formatting, markup
from aggregator.web.addresses import refined

PIECES = [
    *"<>\"'&`*[]()!|\n «»",
    *"<script> <img src=x onerror=y> ``` html javascript: https://a.b &lt; amp lt mark".split(),
]
TAGS = "html head body p a br hr em strong code pre span mark ul li blockquote".split()


@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sets(st.sampled_from(PIECES), max_size=3))
def test_any_text_gives_only_harmless_html_and_marks_change_no_text(text, words):
    rendered = markup.markdown(text)
    marked = markup.marked(rendered, words - {"\n"})
    for html in (marked, markup.marked(text, words), markup.snippet(text)):
        for node in LexborHTMLParser(str(html)).css("*"):
            assert node.tag in TAGS
            assert set(node.attributes) <= {"class", "href", "rel", "target", "title"}
            assert node.attributes.get("href", "https://").startswith("https://")
    assert (
        marked.replace(markup.Markup("<mark>"), "").replace(markup.Markup("</mark>"), "")
        == rendered
    )


def test_markdown_that_agents_write_is_not_shown_raw():
    passage = "**«Done»**: `f(**a, **b)` and 2**3**4"
    assert markup.snippet(passage) == (
        "<strong><mark>Done</mark></strong>: <code>f(**a, **b)</code> and 2**3**4"
    )
    assert (
        markup.snippet("**`a/b`** in **/src/**") == "<strong><code>a/b</code></strong> in **/src/**"
    )
    blocks = "# A\n```sh\nls --- ## B [#5](https://example.org/5) # note"
    assert formatting.one_line(formatting.without_blocks(blocks)) == "A ls B #5 # note"
    assert markup.snippet("echo `date`", is_code=True) == "echo `date`"
    assert markup.markdown("- [x] a\n- [ ] b").striptags() == "☑ a ☐ b"
    assert formatting.below_title("# Plan\nText", "Plan") == "Text"
    assert formatting.below_title("# Plans\nText", "Plan") == "# Plans\nText"


def test_each_file_of_a_change_is_named_and_its_lines_lose_their_signs():
    edits = [
        {"path": "/a", "action": "write", "old_path": None, "diff": "+- item"},
        {"path": "/b", "action": "edit", "old_path": None, "diff": "-old\n+new\n same"},
    ]
    assert markup.diff_lines(edits) == [
        ("file", "/a"),
        ("added", "- item"),
        ("file", "/b"),
        ("removed", "old"),
        ("added", "new"),
        ("kept", "same"),
    ]


@pytest.mark.parametrize(
    ("query", "filters", "expected"),
    [
        ("a source:pi b", {"source": "codex"}, "a b source:codex"),
        ("a -source:pi", {"source": "codex"}, "a -source:pi source:codex"),
        ("source:pi a", {"source": None}, "a"),
        ("after:7d a before:today", {"from": "2026", "to": "2026"}, "a from:2026 to:2026"),
        ('stray"', {"project": "a b"}, 'project:"a b" stray"'),
    ],
)
def test_refining_replaces_only_the_querys_own_filter(query, filters, expected):
    assert refined(query, **filters) == expected


@pytest.mark.parametrize(
    ("excerpts", "shown"),
    [
        ("[2] Why?\n«So».\n→ Done.\nReally.\n\n[9] Later", (["Why?\n«So»."], "Done.\nReally.")),
        ("«Best»\n[agent-a1:7] Next", (["«Best»", "Next"], "")),
        ("→ Only the «reply» a → b", ([], "Only the «reply» a → b")),
    ],
)
def test_a_results_labels_become_paragraphs(excerpts, shown):
    assert formatting.first_turn(excerpts) == shown
