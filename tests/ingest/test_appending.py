"""An appended line has only its own file listed."""

from unittest import mock

from aggregator.ingest.discovery import Discovery
from claude_code_files import user
from scratch import eventually
from transcripts import append


def test_an_append_is_listed_alone_and_a_new_file_with_all_the_others(scratch, with_few_adapters):
    def listed_after(session, line):
        accept.reset_mock()
        append(scratch.home / ".claude", session, line)
        eventually(lambda: memory.search(f'"{line["message"]["content"]}"')["total"])
        listings = (call.args[2] for call in accept.call_args_list)
        return [len(one.units) for one in listings if one.source.name == "claude-code"]

    for session in (1, 2, 3):
        append(scratch.home / ".claude", session, user(1, "Begin"))
    with (
        mock.patch.object(
            Discovery, "accept", autospec=True, side_effect=Discovery.accept
        ) as accept,
        scratch.memory() as memory,
    ):
        numbers = iter(range(2, 100))
        # A watch that has just begun reports everything once.
        eventually(lambda: set(listed_after(1, user(n := next(numbers), f"Line {n}"))) == {1})
        assert 4 in listed_after(4, user(1, "Another"))
        assert memory.search("begin")["total"] == 3
