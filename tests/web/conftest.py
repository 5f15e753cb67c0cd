import pytest

from claude_code_files import Project, call, reply, result, user
from few_adapters import serve_few_adapters
from samples import RECORDED
from scratch import Scratch

HOSTILE = (
    "<script>document.title='ran'</script><img src=/planted onerror=\"document.title='ran'\">"
    "</pre></title></textarea><iframe src=/planted></iframe><style>*{display:none}</style>"
    "\"'><svg onload=alert(1)> ![x](/planted) [a](javascript:alert(1)) [b](data:text/html,x)"
    " [c](/planted) <javascript:alert(1)> {{ 7 * 7 }} \u202ezanzibar"
)
HOSTILE_PATH = "/work/<img src=planted>\"'&#?.py"
MARKDOWN = (
    "**bold** [docs](https://example.org/a)\n\n| a |\n|--:|\n| 1 |\n\n```python\nimport os\n```"
)


def hostile_session():
    place = {"cwd": '/work/<b onclick=x>, "p"', "gitBranch": "<i>b</i>"}
    edit = {"file_path": HOSTILE_PATH, "old_string": HOSTILE, "new_string": f"{HOSTILE}!"}
    return [
        user(1, HOSTILE, **place),
        reply(2, f'{HOSTILE}\n\n```"><img src=/planted>\n{HOSTILE}\n```\n\n{MARKDOWN}'),
        call(3, "Bash", {"command": HOSTILE}),
        result(4, 3, HOSTILE),
        call(5, "Edit", edit),
        result(6, 5, "done"),
        call(7, "<img src=/planted>", {"x": HOSTILE}),
    ]


def long_session():
    """150 turns a day apart, of three events each. One long output ends in a rare word."""
    for turn in range(150):
        n = 1000 + 4 * turn
        day = {"timestamp": f"2025-{1 + turn // 28:02}-{1 + turn % 28:02}T23:30:00Z"}
        output = "filler line\n" * 5_000 + "quokka" if turn == 120 else "fine"
        yield user(n, f"marathon step {turn}", parent=n - 1 if turn else None, **day)
        yield call(n + 1, "Bash", {"command": f"make {turn}"}, **day)
        yield result(n + 2, n + 1, output, **day)
        yield reply(n + 3, f"finished {turn}", **day)


def left_open(n, cwd):
    todos = [{"content": one, "status": "pending"} for one in ("Feed it", "Walk it")]
    return [
        user(n, "Never shave the wombat.", parent=None, cwd=cwd),
        reply(n + 1, "## Result\nThe coat stays.", cwd=cwd),
        user(n + 2, "Now plan its week.", cwd=cwd),
        call(n + 3, "TodoWrite", {"todos": todos}, cwd=cwd),
        result(n + 4, n + 3, "done", cwd=cwd),
        call(n + 5, "Write", {"file_path": f"{cwd}/week.md", "content": "Monday"}, cwd=cwd),
    ]


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """The recorded home and a few hard cases, with the page's `url`, `base` and `token`."""
    site = Scratch(tmp_path_factory.mktemp("site"))
    site.copy_home(RECORDED)
    project = Project(site.home)
    project.write("hostile", *hostile_session())
    project.write("marathon", *long_session())
    long = {"file_path": "/work/long.py", "content": "total += 1\n" * 900}
    project.write(
        "typed",
        user(3001, "Fix __init__.py for 2*3*4", parent=None),
        call(3002, "Write", long),
        result(3003, 3002, "done"),
    )
    for n, folder in enumerate(("/a/app", "/b/app", "/a/app-two"), 1):
        project.write(f"app{n}", *left_open(4000 + 10 * n, folder))
    (project.folder / "broken.jsonl").write_text("{broken\n")
    (site.home / "docs").mkdir()
    (site.home / "docs" / "a #1?.md").write_text(f"# Zanzibar <b>\n\n{HOSTILE}", encoding="utf-8")
    site.configure('[folders]\ndocs = "~/docs"\n[prices.opus]\ninput = 0\noutput = 1000\n')
    serve_few_adapters(site, "codex")
    try:
        site.run("ingest")
        site.url = site.run("web", "--no-browser").stdout.strip()
        site.base, site.token = site.url.split("/?token=")
        yield site
    finally:
        site.stop()
