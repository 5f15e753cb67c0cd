"""The tutorial, step by step, on the sample history."""

import json
import re
import shlex
import subprocess

from samples import RECORDED, REPOSITORY


def test_its_commands_lead_to_an_unasked_briefing(scratch):
    scratch.copy_home(RECORDED)
    page = (REPOSITORY / "docs/tutorial.md").read_text(encoding="utf-8")
    lines = "".join(re.findall(r"(?s)```sh\n(.*?)```", page)).splitlines()
    said = {}
    for line in lines:
        done = scratch.run(*shlex.split(line)[1:])
        assert done.returncode == 0, (line, done.stderr)
        said[line.removeprefix("aggregator ")] = done.stdout
    assert "Nothing found for" in said["status"]
    assert "ROUND_HALF_UP" in said["show 8dab9e52 --lens diffs"]
    for line, printed in said.items():
        assert not line.startswith(("search", "brief")) or "8dab9e52" in printed, line

    settings = json.loads((scratch.home / ".claude/settings.json").read_text(encoding="utf-8"))
    [hook] = settings["hooks"]["SessionStart"][0]["hooks"]
    start = {"hook_event_name": "SessionStart", "source": "startup", "session_id": "new"}
    event = json.dumps(start | {"cwd": "/home/dev/work/shop-api"})
    told = subprocess.check_output(
        shlex.split(hook["command"]), input=event, env=scratch.env, text=True
    )
    assert "Checkout rounding fix" in told
