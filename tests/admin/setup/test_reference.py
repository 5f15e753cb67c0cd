"""The help, its examples, completion, and what commands say before there is any history."""

import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import closing
from unittest import mock

import click
import pytest
from click.shell_completion import ShellComplete

from aggregator import cli
from aggregator.cli.commands import commands
from aggregator.query.keys import KEYS
from aggregator.service.client import Client
from aggregator.util.locations import Locations
from claude_code_files import call, reply, result, user
from command_reference import PAGE, current_page, helps
from loopback import Loopback
from repositories import Repo, needs_git
from scratch import COMMAND, eventually
from transcripts import append

# These serve, download, judge the machine or need a server. Their own tests run them; here they
# are parsed.
ONLY_PARSED = ("mcp", "web", "embed", "doctor", "team")
GUIDES = ("commands", "git", "meaning", "notes", "recipes", "sharing", "team", "web")


@pytest.fixture
def run(scratch, capsys):
    """The command line in this process, over one open memory."""
    with scratch.environment(), closing(Client(Locations(), use_service=False)) as client:
        kept_open = mock.Mock(wraps=client, memory=client.memory, locations=client.locations)
        kept_open.close = mock.Mock()

        def run(*arguments):
            code = 0
            with (
                mock.patch.object(cli, "Client", return_value=kept_open),
                mock.patch.object(sys, "argv", ["aggregator", *arguments]),
                mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"Some text"))),
            ):
                try:
                    cli.main()
                except SystemExit as end:
                    code = end.code
            return subprocess.CompletedProcess(arguments, code, *capsys.readouterr())

        yield run


def examples(text):
    """The arguments of each, without the shell's part."""
    for found in re.finditer(r"^(?: {4}.*?|\$ )?\baggregator (?!\[|-- )(.*)", text, re.MULTILINE):
        yield shlex.split(re.split(r' [|<>] |\)"$', found[1])[0], comments=True)


def test_the_reference_is_the_real_help():
    assert PAGE.read_text(encoding="utf-8") == current_page(), "run tests/command_reference.py"


def test_every_command_has_an_example_of_itself():
    assert [name for name, text in helps() if not re.search(f"(?m)^ {{4}}.*{name}", text)] == []


@needs_git
def test_the_examples_run(scratch, run):
    with mock.patch.dict(os.environ, PATH=os.defpath):
        repository = Repo(scratch.home)
        repository.commit("Add the cart", {"src/cart.py": "total = 0\n" * 50})
        commit = repository.head[:7]
    place = {"cwd": str(scratch.home)}  # since `share` writes there
    said = [(user if n % 2 else reply)(n, f"Retry the cart, {n}", **place) for n in range(1, 21)]
    written = {"file_path": str(scratch.home / "src/cart.py"), "content": "total = 0\n"}
    said[4:6] = [call(5, "Write", written, **place), result(6, 5, "done", **place)]
    session = append(scratch.home / ".claude", 0x5B1E7C2A, *said)
    export = scratch.home / "Downloads" / "chatgpt-export.zip"
    export.parent.mkdir()
    for folder in ("Backups", "code/shop"):
        (scratch.home / folder).mkdir(parents=True)
    assert run("ingest").returncode == run("backup", str(export)).returncode == 0
    note = json.loads(run("note", "A first note", "--json").stdout)["id"]
    stand_ins = {"conv_20260731_0915": note, "8dab9e52": session, "~": str(scratch.home)}
    stand_ins["1a2b3c4"] = commit

    pages = "".join((PAGE.parent / f"{name}.md").read_text(encoding="utf-8") for name in GUIDES)
    blocks = "".join(re.findall(r"(?ms)^```(?:sh|text|console)\n(.*?)^```", pages))
    listed = dict.fromkeys(map(tuple, examples(blocks)))
    assert len(listed) > 40
    failures = []
    for words in sorted(listed, key=lambda words: (words[0] == "forget", ":" not in str(words))):
        for old, new in stand_ins.items():
            words = [word.replace(old, new) for word in words]
        if words[0] in ONLY_PARSED:
            command = commands
            while isinstance(command, click.Group):
                command = command.get_command(None, words.pop(0))
            command.make_context(command.name, words)
        elif (done := run(*words)).returncode:
            failures.append(done)
    assert failures == []

    language = (PAGE.parent / "query-language.md").read_text(encoding="utf-8")
    queries = re.findall(r"(?m)^\| `(.*?)` \|", language.partition("\n## ")[0])
    assert len(queries) > 5
    assert [query for query in queries if run("search", query).returncode] == []


def _verdict(said):
    """There is none while a change of settings is being taken in."""
    return re.findall("No history|wiki could not be read", said)


def test_with_no_history_commands_say_where_they_looked_and_what_to_do(scratch, run):
    for line in (
        *("ingest", "search cart", "show 5b1e", "file cart.py", "why cart.py", "fix boom"),
        *("summary", "tag 5b1e", "forget 5b1e", "share 5b1e", "resume 5b1e", "export"),
        *("sql 'FROM sessions'", "status", "setup --yes --no-models"),
    ):
        done = run(*shlex.split(line))
        assert str(scratch.home / ".codex" / "sessions") in done.stdout + done.stderr, line
        assert done.stderr.count("aggregator import FILE") == 1, line
    assert json.loads(run("search", "cart", "--json").stdout)["total"] == 0
    scratch.configure('[folders]\nwiki = "~/absent"')
    for line in ("ingest wiki", "search cart", "summary", "status"):
        said = eventually(lambda line=line: _verdict(run(*line.split()).stderr))
        assert said == ["wiki could not be read"], line
    assert run("note", "Now there is something").returncode == 0
    assert "No history" not in run("search", "cart").stderr + run("summary").stderr


def test_what_a_network_source_skips_is_not_called_a_file(scratch):
    with Loopback(lambda _: (200, {}, {"login": "ada", "items": [{"title": "?"}]})) as server:
        scratch.configure(f'[sources.github]\napi_url = "{server.url}"')
        with scratch.memory(GH_TOKEN="sesame") as memory:
            said = [memory.search("cart")["notice"], *map(str, memory.capabilities()["sources"])]
    assert "skipped in the source github" in said[0]
    assert not re.search("[0-9] files?", " ".join(said))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("se", ["search", "service", "setup"]),
        ("setup --d", ["--dry-run"]),
        ("note h", ["history"]),
        ("show x --lens d", ["diffs"]),
        ("search retry --page", ["--page-size", "--page-token"]),
        ("search --json retry pro", ["project:"]),
        ("search -ty", ["-type:"]),
        ("search source:co", ["source:codex", "source:continue", "source:copilot-cli"]),
        ("search kind:user,th", ["kind:user,thinking"]),
        ("search ", [f"{name}:" for key in KEYS for name in (key.name, *key.aliases)]),
    ],
)
def test_what_is_completed(line, expected):
    *words, typed = line.split(" ")
    found = ShellComplete(commands, {}, "aggregator", "").get_completions(words, typed)
    assert [item.value for item in found] == expected


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("bash"), reason="needs bash")
def test_bash_completes_after_a_colon_and_starts_no_service(scratch):
    script = """eval "$("$0" completion bash)"
        COMP_LINE='aggregator search sort:ne' COMP_POINT=25
        _aggregator "$0" ne; echo "${COMPREPLY[@]}" """
    command = [shutil.which("bash"), "--norc", "-c", script, COMMAND]
    assert subprocess.check_output(command, env=scratch.env, text=True) == "newest\n"
    assert not scratch.data.exists()


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish")
def test_fish_completes_after_a_comma_and_offers_files(scratch, run):
    (scratch.home / "export.zip").touch()
    asked = "complete -C 'aggregator search kind:user,th'; complete -C 'aggregator import ex'"
    command = ["fish", "--no-config", "-c", f"{run('completion', 'fish').stdout}\n{asked}"]
    path = {"PATH": os.pathsep.join([os.path.dirname(COMMAND), os.defpath])}
    offers = subprocess.check_output(command, env=scratch.env | path, text=True)
    assert re.findall(r"(?m)^\S+", offers) == ["kind:user,thinking", "export.zip"]


def test_zsh_puts_no_space_after_a_key_and_offers_files(run):
    assert "keys -S '' -- others || _files" in run("completion", "zsh").stdout
