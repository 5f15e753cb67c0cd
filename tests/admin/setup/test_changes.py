"""Agents' files: only our entry changes, and undoing gives back every byte."""

import errno
import json
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aggregator.admin.setup.agents import Codex, Cursor, known_agents
from aggregator.admin.setup.changes import Registering, Undoing
from aggregator.admin.setup.receipts import Receipts, Splice
from aggregator.admin.setup.registration import registrations
from aggregator.admin.setup.server import Server
from aggregator.admin.setup.settings import Settings
from aggregator.errors import AggregatorError
from aggregator.util.locations import Locations

SERVER = Server(["/opt/é x/aggregator", "mcp"], {"AGGREGATOR_HOME": 'C:\\d "a"'})
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs modes, links and scripts")

FILES = [
    *((Cursor, text) for text in ("", "{}", "{ }\n", "// nothing yet", "{ // none\n}")),
    (Cursor, '{"mcpServers":{"x":{"url":"http://a//b,}"}},"n":1.50}'),
    (Cursor, '{"mcpServers": null}'),
    (Cursor, '{\n  "mcpServers": {}\n}\n'),
    (Cursor, '{"mcpServers": {"old": {}}, "mcpServers": {"new": {}}}'),
    (Cursor, '\ufeff{\r\n\t"mcpServers": {\r\n\t\t"x": {}, // mine\r\n\t},\r\n}\r\n'),
    (Cursor, '/* { */ {\n    "a": [1,] // "caf\udce9" }\n    /* end */\n}\n// after'),
    (Cursor, '{"projects": {"/p": {"mcpServers": {"aggregator": {}}}}}'),
    *((Codex, text) for text in ("", "# only a comment", "[mcp_servers]\n")),
    (Codex, '\ufeffmodel = "x" # c\r\n[mcp_servers.x]\r\n  command = "y"\r\n[z]\r\na=1'),
    (Codex, 'mcp_servers = { x = { command = "y" } } # inline\n'),
    (Codex, 'mcp_servers.x.command = "y"\n'),
    (Codex, 'note = """\n[mcp_servers.aggregator]\n"""\n'),
    (Codex, '[mcp_servers.a]\nurl="u"\n[b]\n[mcp_servers.c]\nurl="v"\n[mcp_servers.a.env]\n'),
]


def put(agent, text):
    agent.config_path.parent.mkdir(parents=True, exist_ok=True)
    agent.config_path.write_bytes(text.encode(errors="surrogateescape"))
    return agent


def text_of(agent):
    return agent.config_path.read_bytes().decode(errors="surrogateescape")


def registering(agent, server=SERVER):
    return Registering(server, Receipts(Locations(agent.home / "data")))


def undoing(agent):
    return Undoing(Receipts(Locations(agent.home / "data")))


def entry_of(agent):
    return Settings.read(agent.config_path).entry(agent.table, "aggregator")


def check_round_trip(agent, text):
    registering(put(agent, text)).apply(agent)
    assert agent.server(entry_of(agent)) == SERVER
    rest = iter(text_of(agent))
    assert all(character in rest for character in text.replace("null", ""))
    assert not registering(agent).plan(agent).is_needed
    undoing(agent).apply(agent)
    assert text_of(agent) == text
    assert not undoing(agent).plan(agent).is_needed


@pytest.mark.parametrize(("kind", "text"), FILES)
def test_only_the_entry_is_added_and_undo_is_exact(tmp_path, kind, text):
    check_round_trip(kind(tmp_path, {}), text)


GAPS = st.sampled_from(["", " ", "\n  ", "\r\n\t", ' /* ,"} */ ', " // }, \n"])


@given(
    st.lists(GAPS, min_size=18, max_size=18), st.sampled_from(["a", "mcpServers"]), st.booleans()
)
@settings(max_examples=40)
def test_any_layout_of_json(gaps, key, has_commas):
    comma = "," * has_commas
    tokens = ["{", f'"{key}"', ":", "{", '"x"', ":", "[", '"//"', "]", comma, "}", ",", '"z"']
    tokens += [":", "1e3", comma, "}", ""]
    with tempfile.TemporaryDirectory() as home:
        agent = Cursor(Path(home), {})
        check_round_trip(agent, "".join(map("".join, zip(gaps, tokens, strict=True))))


def test_the_entry_takes_the_layout_of_its_neighbours(tmp_path):
    agent = put(Cursor(tmp_path, {}), '{\r\n\t"mcpServers": {\r\n\t\t"x": {} // mine\r\n\t}\r\n}')
    registering(agent, Server(["aggregator", "mcp"], {})).apply(agent)
    assert text_of(agent).replace("\t", "→").split("\r\n") == [
        *("{", '→"mcpServers": {', '→→"x": {}, // mine', '→→"aggregator": {'),
        *('→→→"type": "stdio",', '→→→"command": "aggregator",', '→→→"args": [', '→→→→"mcp"'),
        *("→→→]", "→→}", "→}", "}"),
    ]


def test_each_agent_gets_its_own_shape_and_undo_removes_what_was_made(tmp_path):
    agents = known_agents(tmp_path, {})
    assert not any(one.is_present or one.is_registered for one in registrations(tmp_path, {}))
    for agent in agents:
        registering(agent, Server(["/bin/aggregator", "mcp"], {"A": "b"})).apply(agent)
    plain = {"command": "/bin/aggregator", "args": ["mcp"], "env": {"A": "b"}}
    stdio = {"aggregator": {"type": "stdio", **plain}}
    local = {"type": "local", "command": ["/bin/aggregator", "mcp"], "environment": {"A": "b"}}
    assert {agent.title: Settings.read(agent.config_path).data for agent in agents} == {
        "Claude Code": {"mcpServers": stdio},
        "Codex": {"mcp_servers": {"aggregator": plain}},
        "Gemini CLI": {"mcpServers": {"aggregator": plain}},
        "Copilot CLI": {"mcpServers": {"aggregator": {"type": "local", **plain, "tools": ["*"]}}},
        "pi": {"mcpServers": {"aggregator": {**plain, "exposure": "direct"}}},
        "Cursor": {"mcpServers": stdio},
        "VS Code": {"servers": stdio},
        "opencode": {"mcp": {"aggregator": local}},
        "Kilo Code": {"mcp": {"aggregator": local}},
        "Qwen Code": {"mcpServers": {"aggregator": plain}},
        "Kimi Code": {"mcpServers": {"aggregator": plain}},
        "Droid": {"mcpServers": stdio},
        "OpenHands": {"mcpServers": {"aggregator": plain}},
        "Continue": {"mcpServers": {"aggregator": plain}},
    }
    assert all(one.is_present and one.is_registered for one in registrations(tmp_path, {}))
    for agent in reversed(agents):
        undoing(agent).apply(agent)
    assert os.listdir(tmp_path) == ["data"]


def test_variables_move_the_files(tmp_path):
    environ = dict.fromkeys(("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"), "~/there")
    found = registrations(tmp_path, environ | {"OPENCODE_CONFIG": str(tmp_path / "there/o.json")})
    assert [one.config_path for one in found if one.is_present] == [
        tmp_path / "there" / name
        for name in (".claude.json", "config.toml", ".gemini/settings.json", "o.json")
    ]


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (Cursor, '{"mcpServers": {"aggregator": {"command": "uvx", "args": [WORDS], "t": 5}}}'),
        (Codex, '[mcp_servers.aggregator] # ours\ncommand = "uvx"\nargs = [WORDS]\nt = 5\n\n[z]\n'),
    ],
)
def test_an_earlier_entry_keeps_its_options_and_comes_back(tmp_path, kind, text):
    text = text.replace("WORDS", '"aggregator", "mcp", "--tools", "all"')
    agent = put(kind(tmp_path, {}), text)
    registering(agent, Server(["/moved/aggregator", "mcp"], {})).apply(agent)
    registering(agent).apply(agent)
    assert entry_of(agent).items() >= {"args": ["mcp", "--tools", "all"], "t": 5}.items()
    assert entry_of(agent)["command"] == SERVER.words[0]
    undoing(agent).apply(agent)
    assert text_of(agent) == text
    assert not undoing(agent).plan(agent).is_needed


@pytest.mark.parametrize(
    ("kind", "now", "expected"),
    [
        (
            Cursor,
            '{"mcpServers": {\n "a": 1, // a\n OURS\n}}',
            '{"mcpServers": {\n "a": 1 // a\n}}',
        ),
        (Cursor, '{"mcpServers": {\n OURS,\n "a": 1\n}}', '{"mcpServers": {\n "a": 1\n}}'),
        (Cursor, '{"b": 2, "mcpServers": {OURS}}', '{"b": 2}'),
        (Codex, "a = 1\n\nOURS\n\n# about z\n[z]\n", "a = 1\n\n# about z\n[z]\n"),
    ],
)
def test_undo_keeps_what_was_changed_since(tmp_path, kind, now, expected):
    agent = kind(tmp_path, {})
    registering(agent).apply(agent)
    ours = {
        Cursor: '"aggregator": {"command": "aggregator", "args": ["mcp"]}',
        Codex: '[mcp_servers."aggregator"]\ncommand = "aggregator"\nargs = [\n"mcp",\n]',
    }
    undoing(put(agent, now.replace("OURS", ours[kind]))).apply(agent)
    assert text_of(agent) == expected


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        (Cursor, '{\n"a": ', "line 2"),
        (Cursor, "{,}", "cannot be parsed"),
        (Cursor, "{} /* open", "cannot be parsed"),
        (Cursor, "[]", "JSON object"),
        (Cursor, "{\0}\0", "UTF-8"),
        (Cursor, '{"mcpServers": []}', "names to servers"),
        (Cursor, '{"mcpServers": {"aggregator": {"url": "https://a"}}}', "another server"),
        (Codex, "[a\n", "line 1"),
        (Codex, '[mcp_servers.aggregator]\ncommand = "news"', "another server"),
    ],
)
def test_refusals(tmp_path, kind, text, cause):
    agent = put(kind(tmp_path, {}), text)
    with pytest.raises(AggregatorError, match=cause):
        registering(agent).apply(agent)
    assert text_of(agent) == text
    assert not any(one.is_registered for one in registrations(tmp_path, {}))
    if cause == "another server":
        assert not undoing(agent).plan(agent).is_needed


@posix
def test_a_link_and_a_mode_are_kept_and_no_secret_is_copied(tmp_path):
    agent = put(Cursor(tmp_path, {}), '{"token": "hunter2"}')
    real = agent.config_path.rename(tmp_path / "dotfiles.json")
    real.chmod(0o640)
    agent.config_path.symlink_to(real)
    registering(agent).apply(agent)
    assert agent.config_path.is_symlink()
    assert (real.stat().st_mode & 0o777, entry_of(agent)["args"]) == (0o640, ["mcp"])
    assert "hunter2" not in repr(Receipts(Locations(tmp_path / "data")).by_file)


def test_a_file_with_two_names_or_mounted_on_its_own_is_written_in_place(tmp_path):
    agent = put(Cursor(tmp_path, {}), "{}")
    busy = OSError(errno.EBUSY, "Device or resource busy")
    with mock.patch("aggregator.admin.setup.settings.write_private", side_effect=busy):
        check_round_trip(agent, "{}")
    os.link(agent.config_path, tmp_path / "dotfiles.json")
    registering(agent).apply(agent)
    assert "aggregator" in (tmp_path / "dotfiles.json").read_text(encoding="utf-8")


def test_a_read_only_file_is_left_even_by_root(tmp_path):
    agent = put(Cursor(tmp_path, {}), "{}")
    agent.config_path.chmod(0o444)
    with pytest.raises(AggregatorError, match="read-only"):
        registering(agent).plan(agent)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (
            Cursor,
            '{"mcpServers": {"aggregator": {"command": "aggregator", "args": ["mcp"],\n'
            '"disabled": true, "env": {\n // at work\n "TZ": "UTC"\n}}}}',
        ),
        (
            Codex,
            '[mcp_servers.aggregator]\ncommand = "aggregator"\nargs = ["mcp"]\nenabled = false\n'
            '[mcp_servers.aggregator.env]\n# at work\nTZ = "UTC"\n',
        ),
    ],
)
def test_an_earlier_entry_keeps_its_comments_and_is_said_to_be_off(tmp_path, kind, text):
    agent = put(kind(tmp_path, {}), text)
    registering(agent).apply(agent)
    assert entry_of(agent)["env"] == {"TZ": "UTC", **SERVER.variables}
    assert "at work" in text_of(agent)
    assert "switched off" in registering(agent).plan(agent).about
    undoing(agent).apply(agent)
    assert text_of(agent) == text


@posix
@pytest.mark.parametrize(
    ("writing", "is_used"), [(">>", True), (">", False), ("; exit 1 #", False)]
)
def test_the_agents_own_command_is_used_only_if_it_keeps_the_rest(tmp_path, writing, is_used):
    table = '[mcp_servers.aggregator]\\ncommand = "aggregator"\\nargs = ["mcp"]\\n'
    program = tmp_path / "codex"
    program.write_text(f"#!/bin/sh\nprintf '{table}' {writing} \"$CODEX_HOME/config.toml\"\n")
    program.chmod(0o755)
    environ = {"PATH": str(tmp_path), "CODEX_HOME": str(tmp_path / "settings")}
    agent = put(Codex(tmp_path, environ), "# mine\n")
    said = registering(agent, Server(["aggregator", "mcp"], {})).apply(agent)
    assert ("own command" in said) == is_used
    assert json.dumps(entry_of(agent)) == '{"command": "aggregator", "args": ["mcp"]}'
    undoing(agent).apply(agent)
    assert text_of(agent) == "# mine\n"


@given(st.binary(max_size=8), st.binary(max_size=8))
def test_a_splice_can_be_reverted(old, new):
    assert Splice.between(old, new).reverted(new) == old
