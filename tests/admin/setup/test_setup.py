"""`aggregator setup`, as the real command."""

import os
import socket
import subprocess
import sys

import pytest

from aggregator.admin.setup.registration import registrations
from claude_code_files import user
from real_agents import program
from scratch import COMMAND
from transcripts import append


def files(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def registered(scratch):
    return [one.agent for one in registrations(scratch.home, {}) if one.is_registered]


@pytest.fixture
def used(scratch):
    append(scratch.home / ".claude", 1, user(1, "Keep the quokka cache for an hour."))
    (scratch.home / ".codex").mkdir()
    (scratch.home / ".codex/config.toml").write_bytes(b"# mine\r\nmodel = 'x'\r\n")
    return scratch


@pytest.mark.parametrize("options", [[], ["--dry-run", "--yes"]])
def test_the_plan_alone_changes_nothing(used, options):
    before = files(used.home.parent)
    done = used.run("setup", *options, input="y\n")
    assert (done.returncode, done.stdout.count("add the server")) == (0, 2)
    assert "Nothing was changed" in done.stdout
    assert files(used.home.parent) == before


def test_from_setup_to_undo_offline_and_past_a_broken_file(used):
    (used.home / ".cursor").mkdir()
    (used.home / ".cursor/mcp.json").write_text('{"mcpServers": ')
    before = files(used.home)

    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        hub = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        done = used.run("setup", "--yes", HF_HUB_OFFLINE="0", HF_ENDPOINT=hub)
    assert done.returncode == 3
    assert "mcp.json cannot be parsed" in done.stderr
    assert "works without the models" in done.stderr
    assert registered(used) == ["Claude Code", "Codex"]
    suggested = done.stdout.splitlines()[-1].split()
    assert suggested == ["aggregator", "search", "quokka", "cache"]
    assert used.json(*suggested[1:])["total"] == 1

    after = files(used.home)
    again = used.run("setup", "--yes", "--no-models")
    assert again.stdout.count("already registered") == 2
    assert "model" not in again.stderr
    assert files(used.home) == after

    used.run("setup", "--undo", "--yes")
    assert files(used.home) == before
    assert used.json("search", "quokka")["total"] == 1


def on_a_terminal(scratch, typed):
    if sys.platform == "win32":
        pytest.skip("needs a pseudo-terminal")
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:
        keys.write(typed)
        return subprocess.check_output([COMMAND, "setup"], env=scratch.env, stdin=stdin, timeout=60)


def test_on_a_terminal_it_asks(used):
    assert b"Go ahead?" in on_a_terminal(used, b"n\n")
    assert registered(used) == []


def test_it_asks_about_the_models_once(used):
    first, second = (on_a_terminal(used, b"y\nn\n") for _ in range(2))
    assert [said.count(b"For search by meaning, fetch") for said in (first, second)] == [1, 0]


@pytest.mark.real_agent
@pytest.mark.parametrize("is_own_layout", [True, False])
def test_real_agents_see_the_server(used, tmp_path, is_own_layout):
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ("claude", "codex"):
        (folder / name).symlink_to(program(name))
    variables = {
        "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }

    def ask(name, *words):
        options = {"env": used.env | variables, "cwd": used.home, "text": True, "timeout": 60}
        return subprocess.check_output([folder / name, "mcp", *words], **options)

    settings = [used.home / ".claude.json", used.home / ".codex/config.toml"]
    if is_own_layout:
        settings[1].write_text("# mine\n")
        for name in ("claude", "codex"):
            ask(name, "add", "other", *["--scope=user"] * (name == "claude"), "--", "true")
    else:
        settings[0].write_bytes(b'{\r\n    "long": 12345678901234567890\r\n}\r\n')
    before = [path.read_bytes() for path in settings]
    done = used.run("setup", "--yes", "--no-models", **variables)
    assert done.stdout.count("through its own command") == 2 * is_own_layout
    used.run("setup", "--undo", "--yes", **variables)
    assert [path.read_bytes() for path in settings] == before

    assert used.run("setup", "--yes", "--no-models", **variables).returncode == 0
    assert f"aggregator: {COMMAND} mcp" in ask("claude", "list")
    details = ask("claude", "get", "aggregator")
    assert "Connected" in details
    assert str(used.data) in details
    listed = ask("codex", "list", "--json")
    assert COMMAND in listed
    assert str(used.data) in listed
    used.run("setup", "--undo", "--yes", **variables)
    assert "aggregator" not in ask("claude", "list") + ask("codex", "list")
