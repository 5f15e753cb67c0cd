"""The guide's adapter gets every tool, and `adapter check` names what a lesser one does not."""

import json
import re
from datetime import timedelta

import pytest

from aggregator.adapter import Machine
from aggregator.admin.adapters.checks import Checker, Subject
from repositories import START, Repo, needs_git
from samples import REPOSITORY

GUIDE = (REPOSITORY / "docs/adapters.md").read_text(encoding="utf-8")
[SOURCE] = [one for one in re.findall(r"(?s)```python\n(.*?)```", GUIDE) if "class Scout" in one]
[LOG] = re.findall(r"(?s)```json\n(.*?)```", GUIDE)


def write_log(home, project):
    time = (START - timedelta(minutes=1)).isoformat()
    lines = [json.loads(line) | {"time": time} for line in LOG.splitlines()]
    lines[0]["cwd"] = str(project)
    (home / ".scout").mkdir()
    (home / ".scout/first.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


@needs_git
def test_the_guides_adapter_gets_why_a_briefing_and_resume(scratch):
    assert len(SOURCE.splitlines()) < 80
    (about := scratch.home / "site/scout-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: scout\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[aggregator.sources]\nscout = scout:Scout\n")
    (about.parent / "scout.py").write_text(SOURCE)
    scratch.env |= {"PYTHONPATH": str(about.parent), "PYTHONDONTWRITEBYTECODE": "1"}
    shop = Repo(scratch.home / "shop")
    shop.commit("Start", {"cart.py": "total = round(price)\n"}, at=START - timedelta(days=1))
    shop.commit("Two places", {"cart.py": "total = round(price, 2)\n"})
    write_log(scratch.home, shop.path)

    checked = scratch.json("adapter", "check", "scout")
    assert (checked["ok"], checked["units"], checked["gaps"]) == (True, 1, [])
    scratch.run("ingest")
    for command in (["why", "cart.py:1"], ["brief"]):
        assert "Round the total to cents" in scratch.run(*command, cwd=shop.path).stdout
    assert scratch.run("resume", "first").stdout.strip().endswith("scout --resume first")


@pytest.mark.parametrize(
    ("right", "wrong", "tools", "cause"),
    [
        ("cwd=recorder.cwd", "", "get_briefing", "folder"),
        ('recorder.cwd = line["cwd"]', "recorder.cwd = None", "why", "relative"),
        ('line["failed"]', "None", "why", "succeeded"),
        ('line["failed"]', "None", "find_fix", "outcome"),
        ('line["old"], line["new"]', '"", ""', "the diffs lens", "diff"),
        ('key, "user"', 'key, "system"', "find_instructions", "prompt"),
        ("{id}", "{session}", "resume", "resume command"),
        ("resume_command", "other", "resume", "resume command"),
        ('recorder.model = line["model"]', "pass", "costs", "model"),
        ("recorder.ts =", "_ =", "summarise_period", "time"),
    ],
)
def test_the_check_names_the_tools_that_will_not_work(tmp_path, right, wrong, tools, cause):
    assert right in SOURCE
    write_log(tmp_path, tmp_path)
    module = {"__name__": "repositories"}  # any that is loaded
    exec(SOURCE.replace(right, wrong), module)
    report = Checker(Subject(module["Scout"], "scout", Machine((tmp_path,)), {})).run()
    assert report.faults == []
    assert any(tools in gap.tools and cause in gap.cause for gap in report.gaps)
    assert tools in str(report)
