"""The adapter on its own, against a server that changes and fails."""

import json
import sys
import time

import msgspec
import pytest
from pydantic import ValidationError

from aggregator.adapter import AggregatorError, Cursor, Problem, Record
from aggregator.sources.github import GitHub
from github_server import TOKEN, GitHubServer, Thing
from loopback import Loopback
from reading import configured
from samples import PUBLIC

RECORDINGS = PUBLIC.parent.parent / "github-api"
needs_recordings = pytest.mark.skipif(not RECORDINGS.is_dir(), reason="the recordings are absent")


class Account:
    """Keeps what ingest would: the latest of each record, and the last cursor."""

    def __init__(self, server, home):
        self.server, self.home = server, home
        self.records, self.cursor = {}, None

    def sync(self, repos=(), variables=(("GH_TOKEN", TOKEN),)):
        """The numbers of the items that were yielded. `problem` is what went wrong."""
        config = {"sources": {"github": {"api_url": self.server.api_url, "repos": repos}}}
        [adapter] = configured(GitHub, "github", self.home, config, **dict(variables))
        self.server.forget()
        self.problem, numbers = "", []
        try:
            for item in adapter.read(next(adapter.units()), self.cursor):
                if isinstance(item, Cursor):
                    self.cursor = json.loads(msgspec.json.encode(item.state))
                elif isinstance(item, Record):
                    numbers.append(int(item.id.partition("#")[2]))
                    self.records[numbers[-1]] = item
                elif isinstance(item, Problem):
                    self.problem = item.message
        except AggregatorError as error:
            self.problem = str(error)
        assert TOKEN not in f"{self.problem} {self.cursor}"
        return numbers


@pytest.fixture
def server():
    with GitHubServer() as server:
        yield server


@pytest.fixture
def account(server, scratch, monkeypatch):
    """Sleeping only moves the clock, and the only programs are those in the scratch home."""
    slept, now = [], time.time
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "time", lambda: now() + sum(slept))
    with scratch.environment(PATH=str(scratch.home)):
        yield Account(server, scratch.home)


def test_only_what_changed_is_read_again(server, account):
    server.things = [Thing(1, 1, comments=["hi"]), Thing(2, 2), Thing(3, 3, is_pr=True)]
    assert account.sync() == [1, 2, 3]
    assert account.sync() == []
    assert sorted(server.statuses) == [200] * 6 + [304] * 4

    server.things[0].hour, server.things[0].comments = 5, [f"say {n}" for n in range(150)]
    server.things.append(Thing(4, 1.95))  # the search index was late with it
    assert account.sync() == [4, 1]
    assert account.records[1].body.endswith("@ghost: say 149")


@pytest.mark.parametrize("left_out", ["labels", "updated_at"])
def test_a_terse_detail_costs_a_pull_request_nothing(server, account, left_out):
    pull = Thing(1, 1, is_pr=True, labels=("bug",), mergeable=[None, False])
    whole = pull.detail
    pull.detail = lambda: {name: value for name, value in whole().items() if name != left_out}
    server.things = [pull, Thing(2, 9, is_pr=True)]
    account.sync()
    assert account.records[1].keys["mergeable"] == "conflict"
    pull.runs = ["failure"]
    assert (account.sync(), account.problem) == ([1], "")
    assert (account.records[1].keys["check"], account.records[1].tags) == ("fail", ("bug",))


def test_an_item_with_empty_fields_is_kept(server, account):
    server.things = [thing := Thing(1, 1)]
    item = thing.found() | {"title": None, "html_url": None, "user": {}, "labels": [{}, "bug"]}
    thing.found = lambda: item
    assert account.sync() == [1]
    assert (account.records[1].subject, account.records[1].tags) == ("acme/shop#1", ("bug",))


def test_the_token_is_masked_where_a_comment_quotes_it(server, account):
    server.things = [Thing(1, 1, comments=[f"Try {TOKEN}."])]
    account.sync()
    assert account.records[1].body == "@ghost: Try [REDACTED:github-token]."


def test_a_new_repository_does_not_have_the_others_read_again(server, account):
    def ignore_repository(request):
        if "q" in request.query:
            request.query["q"] = request.query["q"].replace(" repo:acme/blog", "")
        return False

    server.things, server.fault = [Thing(1, 1), Thing(2, 5)], ignore_repository
    account.sync()
    server.things.append(Thing(3, 9, repo="acme/blog"))
    assert account.sync() == [3]


def test_an_open_pull_request_changes_without_its_time_moving(server, account):
    server.things = [pull := Thing(1, 1, is_pr=True, runs=[None], mergeable=[None, None, True])]

    def facts():
        account.sync()
        return tuple(map(account.records[1].keys.get, ("check", "mergeable")))

    assert facts() == ("pending", "clean")
    pull.runs = ["success"] * 101
    assert facts() == ("pass", "clean")
    pull.runs[-1] = "failure"
    assert facts() == ("fail", "clean")
    pull.mergeable = [None, False]
    assert facts() == ("fail", "conflict")
    pull.state, pull.hour = "merged", 2
    assert facts() == ("fail", None)
    account.sync()
    assert not any("pulls" in request.path for request in server.requests)


def run(id, conclusion, suite=None, app=1):
    where = {"app": {"id": app}, "check_suite": {"id": suite or id}}
    return {"id": id, "name": "test", "conclusion": conclusion} | where


@pytest.mark.parametrize(
    ("runs", "check"),
    [
        ([run(2, "success"), run(1, "cancelled")], "pass"),
        ([run(1, "cancelled"), *["success"] * 100, run(2, "success")], "pass"),
        ([run(1, "failure"), run(2, "success", suite=1)], "pass"),
        ([run(1, "success"), run(2, "cancelled")], "fail"),
        ([run(1, "failure"), run(2, "success")], "fail"),  # two workflows
        ([run(1, "cancelled"), run(2, "skipped")], "fail"),
        ([run(1, "cancelled"), run(2, "success", app=2)], "fail"),
    ],
)
def test_a_check_that_was_run_again_counts_by_its_last_run(server, account, runs, check):
    server.things = [Thing(1, 1, is_pr=True, runs=runs)]
    account.sync()
    assert account.records[1].keys["check"] == check


def test_a_check_that_outlasts_its_pull_request_is_followed_for_some_days(server, account):
    server.things = [Thing(n, 1, is_pr=True, state="merged", runs=[None]) for n in (1, 2)]
    account.sync()
    server.things[0].runs = ["success"]
    assert account.sync() == [1]
    assert [account.records[n].keys["check"] for n in (1, 2)] == ["pass", "pending"]
    time.sleep(4 * 86_400)
    account.sync()
    assert not any("pulls" in request.path for request in server.requests)


@pytest.mark.parametrize(("status", "check"), [("success", None), ("failure", "fail")])
def test_checks_that_may_not_be_read_are_no_pass(server, account, status, check):
    server.things = [Thing(1, 1, is_pr=True, runs=["failure"], status=status)]
    server.fault = lambda request: "check-runs" in request.path and (403, {}, {"message": "No"})
    assert (account.sync(), account.problem) == ([1], "")
    assert account.records[1].keys.get("check") == check


def test_old_items_that_come_into_the_tokens_sight_are_fetched(server, account):
    server.things = [Thing(1, 10), Thing(2, 50), Thing(3, 60, is_pr=True)]
    account.sync()
    server.things += [Thing(4, 1, repo="acme/vault"), Thing(5, 2, is_pr=True, repo="acme/vault")]
    assert account.sync() == [4, 5]
    assert account.sync() == []

    lapsed = server.things.pop(0)
    account.sync()
    lapsed.hour, lapsed.state = 20, "closed"
    server.things.insert(0, lapsed)
    assert account.sync() == [1]

    server.things[0] = Thing(6, 3)  # the total stays as it was
    time.sleep(86_401)
    assert account.sync() == [6]


FAULTS = {
    "cannot be reached": None,
    "HTTP 500": (500, {}, b""),
    "rejected the token": (401, {}, {"message": "Bad credentials"}),
    "single sign-on": (403, {}, {"message": f"SAML enforcement for {TOKEN}"}),
    "not what GitHub's API sends": (200, {}, b"<html>Sign in to the Wi-Fi</html>"),
    "rate limit": (403, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": 2**32}, {}),
}


@pytest.mark.parametrize("said", FAULTS)
@pytest.mark.parametrize("where", ["a page", "an item"])
def test_a_fault_halfway_loses_nothing(server, account, said, where):
    server.things = [Thing(n, n, comments=["hi"] * (n == 101)) for n in range(1, 211)]

    def fault(request):
        is_hit = request.query.get("page") == "2" if where == "a page" else "/101/" in request.path
        return FAULTS[said] if is_hit else False

    server.fault = fault
    before = account.sync()
    assert said in account.problem
    assert before[:100] == list(range(1, 101))
    server.fault = lambda _: False
    assert sorted(before + account.sync()) == list(range(1, 211))
    assert not account.problem


def test_a_secondary_limit_is_waited_out_for_longer_each_time(server, account):
    server.fault = lambda _: (403, {}, {"message": "You have exceeded a secondary rate limit."})
    asked = []
    for _ in range(8):
        account.sync()
        assert "rate limit" in account.problem
        asked.append(len(server.requests))
        time.sleep(61)
    assert asked == [1, 1, 0, 1, 0, 0, 0, 1]


def test_a_spent_primary_limit_costs_only_the_free_question(server, account):
    quotas = 200, {}, {"resources": {"core": {"remaining": 0}}}
    server.fault = lambda r: quotas if "rate_limit" in r.path else FAULTS["rate limit"]
    account.sync()
    account.sync()
    assert "rate limit" in account.problem
    assert [request.path for request in server.requests] == ["/api/v3/rate_limit"]


def test_the_minute_of_searches_is_waited_out(server, account):
    server.things, reset = [Thing(1, 1)], int(time.time()) + 50
    spent = {"x-ratelimit-remaining": 0, "x-ratelimit-resource": "search"}
    limit = 403, spent | {"x-ratelimit-reset": reset}, {}
    server.fault = lambda request: "q" in request.query and time.time() < reset and limit
    assert (account.sync(), account.problem, server.statuses.count(403)) == ([1], "", 1)


def test_an_incomplete_search_leaves_the_mark(server, account):
    server.things = [Thing(1, 1), Thing(2, 9)]
    partial = {"total_count": 1, "incomplete_results": True, "items": [server.things[1].found()]}
    server.fault = lambda request: "is:issue" in request.query.get("q", "") and (200, {}, partial)
    assert account.sync() == [2]
    assert "incomplete" in account.problem
    server.fault = lambda _: False
    assert account.sync() == [1]


def test_an_item_that_changes_between_pages_hides_no_other(server, account):
    server.things = [Thing(n, n) for n in range(150)]

    def change(request):
        if request.query.get("page"):
            server.things[5].hour = 200
        return False

    server.fault = change
    assert set(account.sync()) == set(range(150))


def test_a_list_that_never_ends_is_reported(server, account):
    server.things = [Thing(1, 1, is_pr=True)]
    following = {"link": f'<{server.api_url}/more/reviews>; rel="next"'}
    server.fault = lambda request: request.path.endswith("/reviews") and (200, following, [])
    assert account.sync() == [1]
    assert "limit of 300 pages" in account.problem


def test_more_than_a_thousand_changes_in_one_second(server, account):
    server.things = [Thing(n, 1 + (n == 1100)) for n in range(1101)]
    assert sorted(account.sync()) == list(range(1101))
    assert not account.problem


def test_listed_repositories_may_be_renamed_or_missing(server, account):
    server.things = [Thing(1, 1, found_by=()), Thing(2, 2, repo="else/where", found_by=())]
    server.rename("acme/shop", "acme/store")
    assert account.sync(["acme/typo", "https://git.example/acme/shop.git"]) == [1]
    assert account.records[1].id == "acme/store#1"
    assert "acme/typo" in account.problem


def test_optional_calls_may_be_missing(server, account):
    server.things = [Thing(1, 1, is_pr=True)]

    def fault(request):
        if "review" in request.query.get("q", ""):
            return 422, {}, {}
        return "/commits" in request.path and (404, {}, {})

    server.fault = fault
    assert (account.sync(), account.problem) == ([1], "")
    assert "check" not in account.records[1].keys


def test_a_link_to_another_server_is_not_followed(server, account):
    with Loopback(lambda _: (200, {}, {})) as other:
        page = 200, {"link": f'<{other.url}>; rel="next"'}, {"items": [Thing(1, 1).found()]}
        server.fault = lambda request: "q" in request.query and page
        assert account.sync() == [1]
        assert "token may not go" in account.problem
        assert not other.requests


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for gh is a shell script")
def test_without_a_variable_the_token_comes_from_gh(server, account):
    account.sync(variables=())
    assert "gh auth login" in account.problem
    assert not server.requests
    program, expected = account.home / "gh", f"auth token --hostname {server.url[7:]}"
    program.write_text(f'#!/bin/sh\n[ "$*" = "{expected}" ] && echo {TOKEN}\n')
    program.chmod(0o755)
    account.sync(variables=())
    assert not account.problem


@pytest.mark.parametrize(
    "table", [{"api_url": "127.0.0.1"}, {"api_url": "http://a:b@127.0.0.1"}, {"repos": ["shop"]}]
)
def test_bad_settings_are_refused(table, tmp_path):
    assert configured(GitHub, "github", tmp_path) == []
    with pytest.raises(ValidationError, match=next(iter(table))):
        configured(GitHub, "github", tmp_path, {"sources": {"github": table}})


def recorded(name):
    return [one["body"] for one in json.loads((RECORDINGS / f"{name}.json").read_bytes())]


def replay(account, items, **by_ending):
    """Every search finds `items`, and each other call gets the body for how its path ends."""

    def answer(request):
        bodies = {"user": {"login": "ada"}, "issues": {"items": items}, **by_ending}
        ending = request.path.rpartition("/")[2]
        body = bodies.get("detail" if ending.isdecimal() else ending)
        return (404, {}, {}) if body is None else (200, {}, body)

    account.server.fault = answer
    account.sync()
    assert not account.problem
    return [account.records[item["number"]] for item in items]


@needs_recordings
@pytest.mark.parametrize("name", ["closed-issues", "closed-prs", "draft-and-merged", "issues"])
def test_recorded_searches(account, name):
    items = [item for body in recorded(f"search-{name}") for item in body["items"]]
    records = replay(account, items)
    assert len({record.identity for record in records}) == len(items) > 1
    for item, record in zip(items, records, strict=True):
        is_merged = item.get("pull_request", {}).get("merged_at")
        is_draft = item.get("draft") and item["state"] == "open"
        assert record.state == ("merged" if is_merged else "draft" if is_draft else item["state"])
        assert (record.subject, record.url) == (item["title"], item["html_url"])


@needs_recordings
@pytest.mark.parametrize(
    ("name", "index", "state", "mergeable"),
    [
        ("pr-merged", 0, "merged", None),
        ("pr-closed-unmerged", 1, "closed", None),
        ("pr-mergeable-null", 0, "open", None),
        ("pr-mergeable-null", 2, "open", "clean"),
    ],
)
def test_recorded_pull_requests(account, name, index, state, mergeable):
    detail = recorded(name)[index] | {"comments": 1, "review_comments": 1}
    reviews, comments = recorded("pr-reviews")[1], recorded("pr-review-comments")[0]
    comments += recorded("issue-with-comments")[1]
    [record] = replay(
        account,
        [detail | {"pull_request": {}}],
        detail=detail,
        reviews=reviews,
        comments=comments,
        status=recorded("create-status")[-1],
        **{"check-runs": recorded("check-runs")[0]},
    )
    assert (record.state, record.keys.get("mergeable")) == (state, mergeable)
    assert (record.branch, record.keys["check"]) == (detail["head"]["ref"], "fail")
    assert (detail["merge_commit_sha"] in record.hidden_keys["commit"]) == (state == "merged")
    assert all(said["body"].strip() in record.body for said in reviews + comments)
