"""No answer depends on a row that its caller may not read.

Random members share, narrow and withdraw random projects. After each change, everyone whose rows it
did not touch must get the very same answers as before: to the letter, counts and order included.
"""

import json
import os
import re
from random import Random

import pytest

from scratch import ids
from search.histories import edited, ran

pytestmark = pytest.mark.team

MEMBERS = ("ada", "bob", "cy")
PROJECTS = ("shop", "blog")
COMMON = "retry retries cache caching socket flaky".split()
# A token holds its own time, and a page links to its next.
_PAGE_TOKEN = re.compile(r'(?<="next_page_token":")[^"]+|(?<=page=)p[\w-]+')


def mark(owner, project):
    return f"zanzibar{owner}{project}"


def write(machine, project, chance):
    own = mark(machine.name, project)
    place = {"cwd": f"/work/{project}", "gitBranch": own}
    for number in range(3):
        said = [" ".join(chance.choices([*COMMON, own], k=6)) for _ in range(3)]
        machine.history.session(
            f"s{number}-{own}",
            ("user", f"Always {said[0]} {own}"),
            ran(f"make test {own}", f"error: cannot open the {own} socket", failed=True),
            edited(f"/work/{project}/{own}.py", new=said[1]),
            ran(f"make test {own}", "ok"),
            (f"mcp__{own}__look", {}, ""),
            ("assistant", said[2]),
            title=f"About {own}",
            day=chance.randrange(30),
            **place,
        )


def questions(chance):
    """Tools with their arguments, and pages."""
    word, own = chance.choice(COMMON), mark(chance.choice(MEMBERS), chance.choice(PROJECTS))
    typo, owner, session = own.replace("zi", "iz"), chance.choice(MEMBERS), f"s1-{own}"
    filters = [f"owner:{owner}", f"branch:{own}", f"cmd:{own[:9]}", f"path:{own}", f"server:{own}"]
    filters += ["project:=shop", "session:s1", f"id:{session}:0", f"like:{session}"]
    queries = [
        "",
        word,
        own,
        typo,
        "zanz*",
        f"why {word} the {typo}?",
        f"{word} {own} scope:session",
    ]
    queries += [
        f"{word} {one}" if chance.random() < 0.5 else one for one in chance.sample(filters, 4)
    ]
    tools = [
        (
            "aggregator_search_memory",
            {"dsl": dsl, "drilldown": chance.random() < 0.5, "page_size": 2},
        )
        for dsl in queries
    ]
    everyone = {"owner": chance.choice(["all", owner])}
    tools += [
        ("aggregator_capabilities", {}),
        ("list_sessions", everyone),
        ("summarise_period", {"period": "2025", **everyone}),
        ("get_usage", {"by": chance.choice(["owner", "project", "day"]), **everyone}),
        ("get_briefing", {"project": "shop", **everyone}),
        ("find_command", {"task": "test", "project": "o", **everyone}),
        ("find_instructions", {"project": "o", **everyone}),
        ("find_fix", {"error": f"error: cannot open the {own} socket"}),
        ("file_history", {"path": chance.choice([own, ".py"])}),
        ("explain_change", {"path": f"{own}.py"}),
        *(
            (tool, {"session": chance.choice([session, "s1"])})
            for tool in ("get_session", "get_messages")
        ),
        ("get_context", {"sessionId": session}),
    ]
    pages = [f"/?q={word}", f"/?q={own[:10]}", "/keys", "/files", "/overview?project=o"]
    return tools, [*pages, f"/session/{session}", "/health"]


def answers(team, machine, tools, pages):
    """On the server and on the member's machine. A search is followed to its second page."""

    def on_server(tool, **arguments):
        return team.server.text(machine.token, tool, **arguments)

    for tool, arguments in tools:
        for ask in (on_server, machine.text)[: 1 if tool == "aggregator_capabilities" else 2]:
            yield (text := ask(tool, **arguments))
            if token := "dsl" in arguments and json.loads(text).get("next_page_token"):
                yield ask(tool, **arguments, page_token=token)
    for path in pages:
        yield team.server.request(machine.token, "GET", path, headers={"Accept": "text/html"}).text


def test_a_change_to_rows_that_i_may_not_read_changes_none_of_my_answers(team):
    chance = Random(os.environ.get("AGGREGATOR_TEST_SEED", "1"))
    machines = {name: team.machine(name) for name in MEMBERS}
    for machine in machines.values():
        for project in PROJECTS:
            write(machine, project, chance)
        machine.ingest()
    grants, tools_and_pages = {}, {name: questions(chance) for name in MEMBERS}

    def readable(name):
        return {mark(*one) for one, readers in grants.items() if name in (one[0], *readers)}

    def ask_all(name):
        texts = answers(team, machines[name], *tools_and_pages[name])
        return [_PAGE_TOKEN.sub("", text) for text in texts]

    machines["ada"].share("shop")
    grants["ada", "shop"] = MEMBERS
    before, compared = {name: ask_all(name) for name in MEMBERS}, 0
    for _ in range(7):
        owner, project = chance.choice(MEMBERS), chance.choice(PROJECTS)
        could_read = {name: readable(name) for name in MEMBERS}
        if (owner, project) in grants and chance.random() < 0.3:
            machines[owner].team_unshare(project)
            del grants[owner, project]
        else:
            grants[owner, project] = chance.sample(MEMBERS, chance.choice([0, 1, 1]))
            machines[owner].share(project, readers=grants[owner, project])
        for name in MEMBERS:
            now = ask_all(name)
            if readable(name) == could_read[name] and name != owner:
                assert now == before[name]
                compared += 1
            before[name] = now
            listed = ids(team.server.search(machines[name].token, ""))
            assert {one.partition("-")[2] for one in listed} == readable(name)
            assert "only from this machine" not in "".join(now)
    assert compared > 5
