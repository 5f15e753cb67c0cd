"""New packages and the example, installed by pip and used through the real command."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from importlib.metadata import version

import pytest

import aggregator.adapter
from aggregator import AggregatorError, UsageError
from aggregator.adapter import Adapter
from aggregator.admin.adapters.report import Check
from aggregator.admin.adapters.scaffold import write_package
from mcp_client import connected
from samples import REPOSITORY
from scratch import Scratch, ids

pytestmark = pytest.mark.slow

EXAMPLE = REPOSITORY / "examples" / "adapter"
NEW = {"my-tasks": "records", "a-rather-long-name-for-an-agent2": "sessions"}


def python(scratch, *arguments, cwd=None, **variables):
    done = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        env=scratch.env | variables,
        cwd=cwd or scratch.home,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def install(scratch, site, *arguments, **variables):
    options = ["--quiet", "--no-deps", "--no-cache-dir", "--disable-pip-version-check"]
    python(scratch, "pip", "install", *options, "--target", site, *arguments, **variables)


@pytest.fixture(scope="module")
def author(tmp_path_factory):
    """A home with a new package of each shape in it, both installed with no index."""
    scratch = Scratch(tmp_path_factory.mktemp("author"))
    for name, shape in NEW.items():
        assert scratch.run("adapter", "new", name, "--shape", shape).returncode == 0
    install(
        scratch,
        scratch.home / "site",
        "--no-index",
        "--no-build-isolation",
        *(f"./{name}" for name in NEW),
    )
    scratch.env["PYTHONPATH"] = str(scratch.home / "site")
    return scratch


@pytest.mark.parametrize("name", NEW)
def test_a_new_package_passes_the_check_as_it_is(author, name):
    report = author.json("adapter", "check", name)
    assert (report["ok"], report["units"], report["gaps"]) == (True, 1, [])
    assert report["grown"] == (NEW[name] == "sessions")
    assert "sample_home" in report["notes"][0]
    assert not author.data.exists()


def test_a_new_package_is_clean_and_its_test_passes(author):
    python(author, "ruff", "check", "--extend-select", "B,E,I,UP,RUF,SIM", *NEW)
    python(author, "ruff", "format", "--check", *NEW)
    python(author, "pytest", "--import-mode=importlib", "-p", "no:hypothesispytest", *NEW)
    sources = [f"{name}/{part}" for name in NEW for part in ("src", "tests")]
    # An editable install is hidden from mypy.
    options = ["--strict", "--follow-imports=silent", "--cache-dir", REPOSITORY / ".mypy_cache/new"]
    python(author, "mypy", *options, *sources, MYPYPATH=str(REPOSITORY))


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("My Notes", "as in my-notes"),
        ("../up", "as in up"),
        ("9lives", "starting with a letter"),
        ("", "cannot name"),
        ("x" * 33, "up to 32"),
        ("class", "keyword"),
        ("github", "my-github"),
        ("records", "my-records"),
        ("folders", "already installed"),
    ],
)
def test_a_name_that_will_not_do_gets_a_remedy(tmp_path, name, said):
    with pytest.raises(UsageError, match=said):
        write_package(name, "records", tmp_path)
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "diary").write_text("mine")
    with pytest.raises(AggregatorError, match="already there"):
        write_package("diary", "records", tmp_path)
    assert (tmp_path / "diary").read_text() == "mine"


def test_the_example_is_short():
    assert sum(len(path.read_bytes().splitlines()) for path in EXAMPLE.rglob("*.py")) < 60


def test_the_example_is_noticed_by_a_running_service(scratch, tmp_path):
    site = tmp_path / "site-packages"
    site.mkdir()
    scratch.env["PYTHONPATH"] = str(site)
    shutil.copy(EXAMPLE / "journal.txt", scratch.home)
    assert scratch.run("search", "source:journal").returncode == 2
    assert scratch.json("service", "status")["running"]

    package = shutil.copytree(EXAMPLE, tmp_path / "adapter")  # building writes in the folder
    if int(version("setuptools").partition(".")[0]) >= 77:
        install(scratch, site, "--no-index", "--no-build-isolation", package)
    else:  # pip fetches a newer one to build with
        own = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
        install(scratch, site, package, **own)

    assert scratch.run("ingest", "journal").returncode == 0
    with connected(scratch) as agent:
        sources = {one["name"]: one for one in agent.json("aggregator_capabilities")["sources"]}
        assert sources["journal"]["count"] == 3
        assert "mood" in json.dumps(sources["journal"]["filter_keys"])
        assert "journal (records; mood:)" in agent.tools()["aggregator_search_memory"].description
        assert len(ids(agent.search("sourdough source:journal"))) == 2
        [row] = agent.search("sourdough mood:good")["records"]
        assert "finally rose" in row["subject"]
        assert "good, fine, bad" in agent.search("mood:great")["remediation"]
    assert "no faults in 1 unit and 3 items" in scratch.run("adapter", "check", "journal").stdout


PLUGINS = """
    import os, time
    from aggregator.adapter import Adapter, Record, file_unit

    class Sound(Adapter):
        shape = "records"
        imports = "a .log file"
        def roots(self): return self.machine.folders("logs")
        def recognise(self, path): return [file_unit(path)] if path.suffix == ".log" else []
        def read(self, unit, cursor):
            print("noise on stdout")
            yield Record("1", "alpha")
            self.then()
        def then(self): pass

    class Raises(Sound):
        def then(self): raise KeyError("ghp_" + "a1B2c3D4e5F6" * 3)
    class Dies(Sound):
        def then(self): os._exit(9)
    class Hangs(Sound):
        def then(self): time.sleep(600)
"""


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        ("sound", 0, "nothing to read"),
        ("sound a.log --json", 0, '{"ok":true'),
        ("sound plugins.py", 1, "Name a .log file"),
        ("raises a.log", 1, "KeyError: '[REDACTED"),
        ("dies a.log", 1, "exit code 9"),
        ("hangs a.log --timeout 1", 1, "hung"),
        ("absent --json", 1, "Importing it raised AttributeError"),
        ("unheard-of", 2, "pip install"),
    ],
)
def test_the_check_reports_whatever_an_adapter_does(scratch, arguments, code, said):
    info = scratch.home / "plugins-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: plugins\nVersion: 1\n")
    entries = [f"{n.lower()} = plugins:{n}" for n in ("Sound", "Raises", "Dies", "Hangs", "Absent")]
    (info / "entry_points.txt").write_text("\n".join(["[aggregator.sources]", *entries]))
    (scratch.home / "plugins.py").write_text(textwrap.dedent(PLUGINS))
    (scratch.home / "a.log").touch()
    done = scratch.run("adapter", "check", *arguments.split(), PYTHONPATH=str(scratch.home))
    assert (done.returncode, said in done.stdout + done.stderr) == (code, True), done
    assert "Traceback" not in done.stderr
    assert "noise" not in done.stdout


def test_the_guides_class_is_the_one_that_a_new_package_names(scratch):
    scratch.run("adapter", "new", "diary", "--shape", "records")
    guide = (REPOSITORY / "docs" / "adapters.md").read_text(encoding="utf-8")
    name = guide.partition("\nclass ")[2].partition("(")[0]
    assert f':{name}"' in (scratch.home / "diary" / "pyproject.toml").read_text(encoding="utf-8")


def test_the_guide_names_the_whole_interface():
    guide = "".join(page.read_text(encoding="utf-8") for page in REPOSITORY.glob("docs/adapter*"))
    members = [name for name in {*vars(Adapter), *Adapter.__annotations__} if name[0] != "_"]
    names = [*aggregator.adapter.__all__, *members, *Check.__args__]
    assert [name for name in names if f"`{name}" not in guide] == []
