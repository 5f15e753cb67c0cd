"""Multiplying a real history. Each copy has fresh ids and projects, and lies a year earlier."""

import os
import re
from datetime import datetime

_TIME = re.compile(rb'"timestamp": ?"(\d{4}-[^"]+)"')
_FRESH = re.compile(
    rb"(?P<uuid>[0-9a-f]{4})(?=[0-9a-f]{4}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
    rb'|(?P<year>"timestamp": ?"\d{4})'
    rb"|(?P<name>toolu_|msg_|call_|req_|agent-(?=a[0-9a-f]{6})"
    rb'|"agentId": ?"|Users[/-]|github\.com[:/])'
)


def copy_of(data, number):
    def fresh(found):
        if found["uuid"]:
            return b"%04x" % ((int(found["uuid"], 16) + number) % 0x10000)
        if found["year"]:
            return b"%s%d" % (found["year"][:-4], int(found["year"][-4:]) - number)
        return b"%sc%d" % (found["name"], number)

    return _FRESH.sub(fresh, data) if number else data


def multiply(source, home, megabytes):
    """Whole copies, as many as come nearest to that size, and at least the history itself."""
    files = [file for name in (".claude", ".codex") for file in (source / name).rglob("*.jsonl")]
    copies = max(1, round(megabytes * 1e6 / sum(file.stat().st_size for file in files)))
    for file in files:
        data, name = file.read_bytes(), os.fsencode(file.relative_to(source))
        for number in range(copies):
            path = home / os.fsdecode(copy_of(name, number))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(copy := copy_of(data, number))
            if times := _TIME.findall(copy[-200_000:]):
                last = datetime.fromisoformat(times[-1].decode()).timestamp()
                os.utime(path, (last, last))
