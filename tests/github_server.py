"""An Enterprise Server's REST API, as far as a sync uses it."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from loopback import Loopback

TOKEN = "sesame-opens-it"
START = datetime(2026, 6, 1, tzinfo=UTC)


def sha(*words):
    return hashlib.sha1(repr(words).encode()).hexdigest()


@dataclass
class Thing:
    """An issue or a pull request. It was last changed `hour` hours after the start."""

    number: int
    hour: float
    is_pr: bool = False
    repo: str = "acme/shop"
    author: str = "ada"
    state: str = "open"
    labels: tuple = ()
    found_by: tuple = ("involves",)
    comments: list = field(default_factory=list)
    reviews: list = field(default_factory=list)
    line_comments: list = field(default_factory=list)
    runs: list = field(default_factory=list)
    status: str | None = None
    mergeable: list = field(default_factory=lambda: [True])
    """The answers in turn. The last one stays."""

    @property
    def id(self):
        return f"github:{self.repo}#{self.number}"

    @property
    def updated(self):
        return f"{START + timedelta(hours=self.hour):%Y-%m-%dT%H:%M:%SZ}"

    def common(self):
        return {
            "number": self.number,
            "node_id": f"N_{self.number}",
            "title": f"Thing {self.number}",
            "body": None,
            "user": {"login": self.author},
            "state": "open" if self.state in ("open", "draft") else "closed",
            "draft": self.state == "draft",
            "labels": [{"name": name} for name in self.labels],
            "comments": len(self.comments),
            "created_at": "2026-01-01T00:00:00Z",
            "updated_at": self.updated,
            "html_url": f"https://git.example/{self.repo}/issues/{self.number}",
        }

    def found(self):
        item = self.common() | {"repository_url": f"https://git.example/repos/{self.repo}"}
        merged_at = self.updated if self.state == "merged" else None
        return item | ({"pull_request": {"merged_at": merged_at}} if self.is_pr else {})

    def detail(self):
        return self.common() | {
            "merged": self.state == "merged",
            "merge_commit_sha": sha("merge", self.number),
            "mergeable": self.mergeable.pop(0) if self.mergeable[1:] else self.mergeable[0],
            "head": {"sha": sha("head", self.number), "ref": f"topic-{self.number}"},
            "base": {"repo": {"full_name": self.repo}},
            "commits": 2,
            "review_comments": len(self.line_comments),
        }


class GitHubServer(Loopback):
    def __init__(self, things=()):
        super().__init__(self._answer)
        self.api_url = f"{self.url}/api/v3"
        self.things = list(things)
        self.old_names = {}
        self.fault = lambda request: False
        """Gives a reply in place of the right one, None to hang up, or False."""

    def rename(self, old, new):
        self.old_names[old] = new
        for thing in self.things:
            thing.repo = new if thing.repo == old else thing.repo

    def _answer(self, request):
        if (reply := self.fault(request)) is not False:
            return reply
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return 401, {}, {"message": "Bad credentials"}
        status, headers, body = self._route(request) or (404, {}, {"message": "Not Found"})
        if status == 200 and "search" not in request.path:
            headers["etag"] = f'W/"{sha(json.dumps(body))}"'
            if request.headers.get("if-none-match") == headers["etag"]:
                return 304, headers, b""
        return status, headers, body

    def _route(self, request):
        if request.path == "/api/v3/user":
            return 200, {}, {"login": "ada"}
        if request.path == "/api/v3/search/issues":
            return self._search(request)
        if not (found := re.fullmatch(r"/api/v3/repos/([^/]+/[^/]+)(.*)", request.path)):
            return None
        repo, rest = found.groups()
        if new := self.old_names.get(repo):
            return 301, {"location": f"{self.api_url}/repos/{new}{rest}"}, {}
        things = [thing for thing in self.things if thing.repo == repo]
        if not rest:
            return things and (200, {}, {"full_name": repo})
        kind, name, *part = rest.strip("/").split("/")
        if kind == "commits":
            thing = next(t for t in things if t.is_pr and name == sha("head", t.number))
        else:
            thing = next(t for t in things if name == str(t.number))
        match kind, *part:
            case ("pulls",):
                return 200, {}, thing.detail()
            case "pulls", "commits":
                return 200, {}, [{"sha": sha(which, thing.number)} for which in ("first", "head")]
            case "pulls", "reviews":
                return self._page(request, thing.reviews)
            case "pulls", "comments":
                return self._page(request, thing.line_comments)
            case "issues", "comments":
                return self._page(request, [{"body": text} for text in thing.comments])
            case "commits", "status":
                count = int(bool(thing.status))
                return 200, {}, {"state": thing.status or "pending", "total_count": count}
        runs = [
            end
            if isinstance(end, dict)
            else {"status": "completed" if end else "queued", "conclusion": end}
            for end in thing.runs
        ]
        status, headers, page = self._page(request, runs)
        return status, headers, {"check_runs": page}

    def _search(self, request):
        things = self.things
        terms = dict(term.split(":", 1) for term in request.query["q"].split())
        is_unknown = "repo" in terms and all(thing.repo != terms["repo"] for thing in things)
        if "is" not in terms or is_unknown or int(request.query.get("page", 1)) > 10:
            return 422, {}, {"message": "Validation Failed"}
        for key, value in terms.items():
            if key == "is":
                things = [thing for thing in things if thing.is_pr == (value == "pr")]
            elif key == "repo":
                things = [thing for thing in things if thing.repo == value]
            elif key == "updated":
                ends = [*value.removeprefix(">=").split(".."), "9999-01-01T00:00:00Z"]
                first, last = (
                    (datetime.fromisoformat(t) - START) / timedelta(hours=1) for t in ends[:2]
                )
                things = [thing for thing in things if first <= thing.hour <= last]
            else:
                things = [thing for thing in things if key in thing.found_by and value == "ada"]
        things.sort(key=lambda t: (t.hour, t.number), reverse=request.query["order"] == "desc")
        status, headers, page = self._page(request, things[:1000])
        items = [thing.found() for thing in page]
        return status, headers, {"total_count": len(things), "items": items}

    def _page(self, request, everything):
        size, page = int(request.query.get("per_page", 30)), int(request.query.get("page", 1))
        following = f"{self.url}{request.path}?{urlencode(request.query | {'page': page + 1})}"
        headers = {"link": f'<{following}>; rel="next"'} if everything[page * size :] else {}
        return 200, headers, everything[(page - 1) * size : page * size]
