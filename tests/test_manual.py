"""The manual agrees with the code, and with itself."""

import re
from importlib.metadata import entry_points
from typing import get_args

import pytest

import api_reference
from aggregator import adapter
from aggregator.adapter import calls
from aggregator.config import Config, load_config
from samples import REPOSITORY

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")]


def text_of(page):
    return (REPOSITORY / page).read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", text_of(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", text_of(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    listed = re.findall(r"\(docs/([\w-]+\.md)\)", text_of("README.md"))
    assert set(listed) == {page.name for page in REPOSITORY.glob("docs/*.md")}


def test_every_source_and_setting_is_described():
    page = text_of("docs/sources.md")
    sources = entry_points(group="aggregator.sources").names
    assert [name for name in (*sources, *Config.model_fields) if name not in page] == []


def test_the_adapter_guide_has_every_public_name_and_every_field():
    page = text_of("docs/adapters.md") + text_of("docs/adapter-reference.md")
    kinds = [*get_args(adapter.Item), adapter.Unit, adapter.Tool, adapter.FileUse, adapter.Edit]
    fields = {name for kind in kinds for name in kind.__struct_fields__}
    names = {*adapter.__all__, *calls.__all__, *fields, *vars(adapter.Recorder)}
    assert [one for one in names if one[0] != "_" and not re.search(rf"[`.]{one}\b", page)] == []


def test_the_table_of_methods_is_current():
    assert text_of(api_reference.PAGE) == api_reference.current_page(), "run tests/api_reference.py"


def test_the_readmes_search_is_real(recorded):
    [(arguments, shown)] = re.findall(
        r"(?s)```console\n\$ aggregator (.*?)\n(.*?)```", text_of("README.md")
    )
    assert recorded.run(*arguments.split()).stdout.startswith(shown)


def test_every_example_of_settings_is_accepted(tmp_path):
    blocks = re.findall(r"(?s)```toml\n(.*?)```", "".join(map(text_of, PAGES)))
    assert len(blocks) > 5
    for block in blocks:
        (tmp_path / "config.toml").write_text(block, encoding="utf-8")
        load_config(tmp_path / "config.toml")
