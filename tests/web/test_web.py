"""The page as a person meets it: through the command, over HTTP, and in a real browser.

They are in one file so that parallel workers share one service.
"""

import json
import os
import re
import shutil
import socket
import sys
from urllib.parse import quote, urlencode

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

import aggregator
from loopback import Loopback
from scratch import eventually

pytestmark = pytest.mark.slow

CHECKOUT = "8dab9e52-7e8a-43d4-8fe6-057182c2511d"
PAGES = [
    "/?q=zanzibar",
    "/?q=zanzibar&drilldown=1",
    "/?q=" + quote('"><img src=/planted>'),
    "/session/hostile?q=zanzibar&lens=commands",
    "/session/hostile?q=script",
    f"/session/{CHECKOUT}",
    "/files",
    "/files?path=planted",
    "/projects",
    "/project?path=/work",
    "/overview",
    "/health",
]


@pytest.fixture(scope="module")
def http(site):
    def add_token(request):
        request.url = request.url.copy_add_param("token", site.token)
        return request

    with httpx.Client(base_url=site.base, auth=add_token, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def browser(site, tmp_path_factory):
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    environment = {"HOME": str(tmp_path_factory.mktemp("browser")), "PATH": os.defpath}
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, env=environment)


@pytest.fixture(scope="module")
def tab(browser, site):
    tab = browser.new_page(base_url=site.base)
    tab.goto(site.url)
    return tab


@pytest.fixture
def memory(site):
    with site.environment(), aggregator.connect() as memory:
        yield memory


def test_only_the_token_the_right_host_and_get_are_let_in(site, http):
    with httpx.Client(base_url=site.base, trust_env=False) as stranger:
        for path in ("/", "/keys", f"/session/{CHECKOUT}", "/?token=wrong", "/?token=é", "/x"):
            refused = stranger.get(path)
            assert refused.status_code == 401
            assert "aggregator web" in refused.text
            assert site.token not in refused.text
        misnamed = stranger.get(site.url, headers={"Host": "example.org"})
        assert (misnamed.status_code, site.token in misnamed.text) == (403, False)
        assert "set-cookie" not in stranger.get(site.url).headers
        assert site.token not in stranger.get("/static/absent").text
    assert http.post("/").status_code == 405
    assert http.get("/ask").status_code == 404


@pytest.mark.parametrize(
    ("path", "status", "says"),
    [
        ("/?q=source:notse", 400, "Did you mean source:notes"),
        ("/?q=x&page=nonsense", 400, "token"),
        ("/session/nowhere", 404, "No session was found"),
        ("/session/marathon?at=x", 400, "The address is wrong"),
        ("/session/marathon?at=99999", 200, "finished 149"),
        ("/session/marathon?q=from:banana", 200, "is not a value of from:"),
        ("/session/marathon?lens=diffs", 200, "has no diffs"),
        ("/session/a14690ff", 200, "/session/a847ac329534c5f41"),
        ("/session/a847ac329534c5f41", 200, "its parent session"),
        ("/session/b7f8c262", 200, "1 compaction"),
        ("/session/marathon", 200, ">2 Jan 2025, 23:30</a>"),
        ("/?q=banker&drilldown=1", 200, "in Checkout rounding fix"),
        ("/?q=sliding", 200, ">fork<"),
        ("/record/docs:a%2520%231%3F.md?q=zanzibar", 200, "<mark>zanzibar</mark>"),
        ("/record/docs:a%2520%231%3F.md?q=from:banana", 200, "zanzibar"),
        ("/overview", 200, "% of the tokens"),
        ("/record/nowhere", 404, "was not found"),
        ("/files?path=nowhere", 200, "No changes found"),
        ("/files?path=pricing.py", 200, "ROUND_HALF_UP"),
        ("/overview?days=0", 400, "The address is wrong"),
        ("/overview?project=nowhere&by=cost_usd", 200, "No session has been found"),
        ("/overview?days=7&by=messages", 200, "Activity"),
    ],
)
def test_every_answer_is_a_guarded_page_that_explains_itself(http, path, status, says):
    answer = http.get(path)
    assert (answer.status_code, says in answer.text) == (status, True)
    policy = answer.headers["content-security-policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy
    assert answer.headers["referrer-policy"] == "no-referrer"


def get(url, **headers):
    return httpx.get(url, headers=headers, trust_env=False, timeout=60)


def test_the_port_outlives_the_service_unless_its_port_is_taken(scratch):
    scratch.run("status")
    assert not (scratch.data / "web.json").exists()
    opened = scratch.json("web", "--no-open")
    empty = eventually(lambda: "No history yet" in (text := get(opened["url"]).text) and text)
    assert str(scratch.home / ".claude") in empty
    scratch.configure('[folders]\nwiki = "~/absent"')
    scratch.run("ingest")
    assert "Nothing could be read" in get(opened["url"]).text
    scratch.stop()
    with pytest.raises(httpx.ConnectError):
        get(opened["url"])
    saved, lasting = scratch.data / "web.json", "t" * 43  # as an earlier version kept its token
    saved.write_text(json.dumps({"port": opened["port"], "token": lasting}))
    earlier, opened = opened, scratch.json("web", "--no-open")
    assert (opened["port"], get(earlier["url"]).status_code) == (earlier["port"], 401)
    old_address = f"http://127.0.0.1:{opened['port']}/?token={lasting}"
    assert get(old_address, Cookie=f"aggregator-{opened['port']}={lasting}").status_code == 401
    assert json.loads(saved.read_text()) == {"port": opened["port"]}

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = scratch.run("web", "--no-open", "--port", port)
        assert (refused.returncode, "--port" in refused.stderr) == (1, True)
        assert get(opened["url"]).status_code == 200
        saved.write_text(json.dumps({"port": port}))
        moved = scratch.json("web", "--no-open")
    assert moved["url"].partition("token")[2] != opened["url"].partition("token")[2]
    assert get(moved["url"]).status_code == 200
    assert scratch.json("web", "--no-open", "--port", 0)["port"] != moved["port"]
    assert sys.platform == "win32" or saved.stat().st_mode & 0o077 == 0


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in browser is a shell script")
def test_the_command_opens_a_browser_and_prints_only_the_address(site, tmp_path):
    program, seen = tmp_path / "browser", tmp_path / "seen"
    program.write_text(f'#!/bin/sh\necho noise\necho "$1" > "{seen}"\n')
    program.chmod(0o755)
    assert site.run("web", BROWSER=str(program)).stdout == f"{site.url}\n"
    given = eventually(lambda: seen.exists() and seen.read_text()).strip()
    token = site.url.partition("token=")[2]
    assert token not in given
    assert token in get(given).headers["location"]
    assert get(given).status_code == 401


@pytest.mark.parametrize("drilldown", [False, True])
@pytest.mark.parametrize("query", ["", "zanzibar", "test"])
def test_a_facet_counts_what_its_filter_finds(memory, query, drilldown):
    facets = memory.facets(query, drilldown=drilldown)
    assert facets["sources"]
    for key in ("source", "project"):
        for facet in facets[f"{key}s"]:
            narrowed = f"{query} {key}:“{facet['value']}”"
            assert memory.search(narrowed, drilldown=drilldown)["total"] == facet["count"]


def test_a_timeline_has_every_hit_where_its_dates_find_it(memory):
    timeline = memory.facets("marathon", drilldown=True)["timeline"]
    assert sum(bucket["count"] for bucket in timeline) == 150
    for bucket in timeline[-3:]:
        query = f"marathon from:{bucket['first']} to:{bucket['last']}"
        assert memory.search(query, drilldown=True)["total"] == bucket["count"]


def test_windows_give_each_observation_once(memory):
    seen, start = [], 0
    while start is not None:
        window = memory.window("marathon", start=start, limit=200)
        seen += [one["idx"] for e in window["events"] for one in (e["message"], *e["results"])]
        start = window["later"]
    assert seen == list(range(600))


def test_activity_adds_up_and_follows_the_callers_zone(site, memory):
    activity = memory.activity()
    for part in ("days", "projects", "models"):
        assert sum(use["tokens"] for use in activity[part]) == activity["total"]["tokens"]
    first = activity["days"][0]
    assert (first["name"], first["messages"], first["tokens"]) == ("2025-01-01", 2, 10)
    assert first["cost_usd"] == pytest.approx(0.01)
    with site.environment(TZ="Asia/Kathmandu"):
        assert memory.activity()["days"][0]["name"] == "2025-01-02"


def test_a_bookmark_gets_the_current_token(tab, site):
    for bookmark in ("/?q=drift&token=dead", "/?q=drift"):
        tab.goto(bookmark, wait_until="commit")
        expect(tab.locator(".result").first).to_be_visible()
        assert tab.url == f"{site.base}/?q=drift&token={site.token}"


def test_nothing_that_another_local_server_receives_reads_history(browser, site):
    page = b"""<script>
      const seen = [document.cookie, document.referrer, name, {...localStorage}, !!opener];
      fetch("/seen?" + new URLSearchParams({ seen: JSON.stringify(seen) }));
    </script>"""
    with (
        Loopback(lambda _: (200, {"content-type": "text/html"}, page)) as other,
        browser.new_context() as context,
    ):
        tab = context.new_page()
        tab.goto(f"{site.url}&q=zanzibar")
        tab.locator(".result h2 a").first.click()
        expect(tab.locator(".prose").first).to_be_visible()
        with tab.expect_response(re.compile("/seen")):
            tab.evaluate("(url) => { location = url }", other.url)
        assert context.cookies() == []
    assert site.token not in repr(other.requests)
    for request in other.requests:
        headers = {name: value for name, value in request.headers.items() if name != "host"}
        assert "referer" not in headers or headers["referer"].startswith(other.url)
        assert get(f"{site.base}/?{urlencode(request.query)}", **headers).status_code == 401


def test_typing_completes_searches_and_leads_to_the_hit(tab, site):
    tab.goto(site.url)
    tab.keyboard.type("sou")
    expect(tab.get_by_role("option")).to_contain_text("source:")
    tab.keyboard.press("Tab")
    tab.keyboard.type("clau")
    tab.keyboard.press("Tab")
    tab.keyboard.type("quok")
    expect(tab.locator(".result mark")).to_have_text("quokka")
    expect(tab).to_have_url(re.compile(r"\?q=source%3Aclaude-code\+quok&token="))
    tab.keyboard.press("ArrowDown")
    tab.keyboard.press("ArrowUp")
    expect(tab.get_by_role("combobox")).to_be_focused()
    tab.locator(".timeline svg").press("ArrowLeft")
    expect(tab.locator(".timeline a")).to_be_focused()
    tab.get_by_role("combobox").press("ArrowDown")
    tab.keyboard.press("Enter")
    expect(tab.locator(".focus mark")).to_be_in_viewport()
    expect(tab.locator(".event")).to_have_count(100)
    tab.get_by_text("Show all").click()
    assert tab.locator(".output").inner_text().count("filler") == 5_000


def test_keys_step_through_hits_and_the_theme_is_kept(tab, site):
    tab.goto(f"/session/{CHECKOUT}?q=decimal&token={site.token}")
    expect(tab.locator(".focus .diff .removed")).to_contain_text("round(sum(prices), 2)")
    tab.keyboard.press("n")
    expect(tab.locator(".focus")).to_contain_text("accounting rejects")
    tab.wait_for_load_state()
    tab.locator("#theme").click()
    tab.reload()
    expect(tab.locator("html")).to_have_css("color-scheme", "dark")


def test_stored_text_never_runs_or_loads_and_no_page_overflows(tab, site):
    requests, complaints = [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", lambda error: complaints.append(error))
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.goto(f"{site.url}&q=source:docs")
    record = tab.locator(".result h2 a").get_attribute("href")
    for path in [*PAGES, record]:
        assert tab.goto(str(httpx.URL(path).copy_set_param("token", site.token))).status == 200
        found = tab.evaluate(
            """() => ({
              planted: document.querySelectorAll(
                "main :is(script, img, iframe, style), [onclick], [onload], [style]").length,
              links: [...document.querySelectorAll(".prose a")].map((a) => a.href),
              tokenless: [...document.querySelectorAll("a[href^='/'], a[href^='?']")].filter(
                (a) => !a.getAttribute("href").includes("token=")).length,
              reordered: document.body.textContent.includes("\\u202e"),
              overflows: document.documentElement.scrollWidth > innerWidth,
              hides: [...document.querySelectorAll(".wide, .facets")].some((part) => {
                const { top, right } = part.getBoundingClientRect();
                return right > innerWidth || (part.matches(".facets") && top > 200);
              }),
            })"""
        )
        assert set(found.pop("links")) <= {"https://example.org/a"}, path
        assert not any(found.values()), (path, found)
    expect(tab.locator(".prose")).to_contain_text("<script>document.title='ran'</script>")
    assert not complaints
    assert all(url.startswith(site.base) and not url.endswith("/planted") for url in requests)


def test_pages_work_without_javascript(browser, site):
    tab = browser.new_page(java_script_enabled=False)
    tab.goto(site.url)
    tab.get_by_role("combobox").fill("zanzibar")
    tab.keyboard.press("Enter")
    expect(tab.locator("#total")).to_have_text("2 results")
    tab.locator(".facets").get_by_text("claude-code").click()
    expect(tab.locator("#total")).to_have_text("1 result")
    tab.locator(".result h2 a").click()
    expect(tab.locator(".prose strong")).to_have_text("bold")
    expect(tab.locator(".prose .t-kn")).to_have_text("import")
    tab.get_by_role("link", name="Diffs").click()
    expect(tab.locator(".event")).to_have_count(1)


def visit(tab, site, path):
    tab.set_viewport_size({"width": 1280, "height": 800})
    return tab.goto(str(httpx.URL(path).copy_set_param("token", site.token)))


def number_in(text):
    return int(re.search(r"[\d,]+", text)[0].replace(",", ""))


@pytest.mark.parametrize(
    "search",
    [
        "q=roun",
        "q=roun project:shop",
        "q=accounting rejects banker rounding",
        "q=test&drilldown=1",
        "q=source:subagents",
        "q=test OR",
        'q=OR "test',
        "q=marathon from:2025-01-10",
    ],
)
def test_every_count_is_what_its_click_gives(tab, site, search):
    visit(tab, site, f"/?{search}")
    facets = tab.eval_on_selector_all(
        ".facets a:has(small):not([aria-current])",
        "(links) => links.map((a) => [a.href, a.querySelector('small').textContent, '#total'])",
    )
    bars = tab.eval_on_selector_all(
        ".timeline a", "(bars) => bars.map((a) => [a.href.baseVal, a.ariaLabel.split(': ')[1]])"
    )
    rows = tab.eval_on_selector_all(
        ".result .hits", "(links) => links.map((a) => [a.href, a.textContent, '#total'])"
    )
    assert facets or "OR" in search
    assert "accounting" not in search or "mode:exact" in facets[0][0]  # it has near matches too
    hits = "#total" if "drilldown" in search else "#hits"
    for address, count, shown in [
        *facets,
        *rows[:3],
        *([*bar, hits] for bar in bars[:1] + bars[-1:]),
    ]:
        tab.goto(address)
        assert number_in(tab.inner_text(shown)) == number_in(count), address


def test_the_overviews_counts_are_what_their_clicks_give(tab, site):
    visit(tab, site, "/overview?project==/a/app")
    expect(tab.locator(".tiles dd").first).to_have_text("1")  # and not that of /a/app-two
    visit(tab, site, "/overview")
    days = tab.eval_on_selector_all(
        ".daily a", "(bars) => bars.map((a) => [a.href.baseVal, a.ariaLabel.split(': ')[1]])"
    )
    for address, count in (days[0], days[-1]):
        tab.goto(address)
        assert number_in(tab.inner_text("#total")) == number_in(count), address


def test_results_show_their_outcome_and_tell_their_projects_apart(tab, site):
    visit(tab, site, "/?q=wombat")
    expect(tab.locator(".result .answer")).to_have_text(["Result The coat stays."] * 3)
    projects = tab.locator(".result .facts a[title^='/']").all_inner_texts()
    assert sorted(projects) == ["a/app", "app-two", "b/app"]


def test_a_projects_page_has_its_open_work_and_rules(tab, site):
    visit(tab, site, "/project?path=/a/app")
    expect(tab.locator("section", has_text="Instructions")).to_contain_text("Never shave")
    tab.get_by_role("link", name="Feed it; Walk it").click()
    expect(tab.locator(".call", has_text="week.md")).to_contain_text("outcome unknown")


def test_j_steps_through_a_lens(tab, site):
    visit(tab, site, "/session/marathon?lens=commands")
    tab.keyboard.press("j")
    expect(tab.locator("#m1")).to_be_focused()


def test_a_results_project_keeps_the_words(tab, site):
    visit(tab, site, "/?q=banker")
    tab.locator(".result .facts a[title^='/']").first.click()
    expect(tab.get_by_role("combobox")).to_have_value(re.compile("^banker project:="))


def paste(tab, text):
    tab.get_by_role("combobox").evaluate(
        """(field, text) => {
          const clipboardData = new DataTransfer();
          clipboardData.setData("text", text);
          field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, cancelable: true }));
        }""",
        text,
    )


def test_a_paste_of_several_lines_is_all_text_up_to_the_limit(tab, site):
    visit(tab, site, "/")
    paste(tab, 'Type:"CALLS" failed\r\n  accounting rejects banker rounding')
    expect(tab.locator(".result").first).to_contain_text("Checkout rounding fix")
    expect(tab.locator("#hits, #total").first).not_to_contain_text("0 ")
    tab.reload()
    expect(tab.locator("textarea")).to_have_value(re.compile('^Type:"CALLS"'))
    tab.locator("[data-stop]").first.click()
    expect(tab.get_by_placeholder("The pasted text")).to_be_empty()
    tab.go_back()
    paste(tab, "quokka\n" + "é " * 14_000)
    expect(tab.locator(".result").first).to_contain_text("marathon")
    paste(tab, "line\n" * 7_000)
    expect(tab.locator("#found")).to_contain_text("the limit is 30,000")


def test_completion_leaves_an_ordinary_word_alone_and_results_follow_the_field(tab, site):
    visit(tab, site, "/")
    tab.keyboard.type("banker OR mode")
    expect(tab).to_have_url(re.compile("mode&"))
    expect(tab.get_by_role("option")).to_have_count(0)
    tab.keyboard.type(" source:cod")
    expect(tab.locator(".result")).to_have_count(0)
    tab.keyboard.press("Escape")
    expect(tab.locator("#found")).to_contain_text("'cod' is not a value of source:")


def test_a_prompt_is_shown_as_typed_and_tokens_are_exact(tab, site):
    visit(tab, site, "/session/typed")
    expect(tab.locator(".user .prose")).to_have_text("Fix __init__.py for 2*3*4")
    visit(tab, site, "/session/marathon")
    expect(tab.locator(".tokens tr").last).to_have_text("All tokens1,500")
    visit(tab, site, "/overview")
    tab.locator(".daily svg").press("ArrowRight")
    expect(tab.locator(".readout")).to_contain_text("2 messages, 10 tokens")


def test_a_long_diff_opens_whole(tab, site):
    visit(tab, site, "/files?path=long.py")
    tab.get_by_text("Show the whole diff").click()
    expect(tab.locator(".diff .added")).to_have_count(900)
    assert tab.locator(".diff").evaluate("(diff) => diff.scrollHeight <= diff.clientHeight")


def test_health_says_what_a_broken_line_cost(tab, site):
    visit(tab, site, "/health")
    expect(tab.locator(".heading .badge")).to_have_text("Some history could not be read")
    expect(tab.locator(".notice", has_text="broken.jsonl")).to_contain_text("in no search")


def test_pages_have_a_range_and_a_way_back_and_j_crosses_them(tab, site):
    visit(tab, site, "/?q=marathon&drilldown=1")
    tab.locator("[data-stop]").last.press("j")
    expect(tab.locator("#range")).to_have_text("26–50 of 150")
    expect(tab.locator("[data-stop]").first).to_be_focused()
    tab.get_by_role("link", name="Next").click()
    tab.get_by_role("link", name="Previous").click()
    expect(tab.locator("#range")).to_have_text("26–50 of 150")
    visit(tab, site, "/?q=marathon&page=pExpired")
    tab.get_by_text("Go to the first page").click()
    expect(tab.locator(".result")).to_have_count(1)


def test_going_back_keeps_the_readers_place(tab, site):
    visit(tab, site, "/session/a847ac329534c5f41")
    tab.get_by_text("its parent session").click()
    expect(tab.locator(".focus .spawned")).to_be_in_viewport()
    visit(tab, site, "/?q=sliding")
    tab.locator(".result", has_text="fork").locator("[data-stop]").first.click()
    tab.get_by_text("forked from").click()
    expect(tab.locator(".focus")).to_be_in_viewport()
    visit(tab, site, "/session/marathon?start=400")
    tab.locator("[rel=prev]").click()
    expect(tab.locator(".event").last).to_be_in_viewport()
    visit(tab, site, "/session/marathon?lens=prompts")
    tab.locator("#m120").evaluate("(event) => event.scrollIntoView()")
    tab.get_by_role("link", name="All", exact=True).click()
    expect(tab.locator("#m120")).to_be_in_viewport()


def test_the_lenses_are_a_few_tabs_away(tab, site):
    visit(tab, site, "/session/marathon")
    before = tab.evaluate(
        """() => [...document.querySelectorAll("main a")].findIndex(
          (link) => link.closest("[aria-label=Lenses]"))"""
    )
    assert 0 <= before < 8


def test_every_project_has_a_page_and_no_link_leads_nowhere(tab, site, http):
    def links(path):
        assert visit(tab, site, path).status == 200
        return tab.eval_on_selector_all(
            "main a[href^='/']", "(links) => links.map((a) => a.getAttribute('href'))"
        )

    projects = links("/projects")
    names = tab.locator("main b").all_inner_texts()
    assert len(set(names)) == len(projects) > 2
    found = {link for path in (*projects, "/session/typed") for link in links(path)}
    for link in found:
        assert http.get(httpx.URL(link).copy_remove_param("token")).status_code == 200, link
    visit(tab, site, "/project?path=/home/dev/work/shop-api")
    for heading in ("Latest sessions", "Usual commands", "Most changed files", "Estimated cost"):
        expect(tab.get_by_role("heading", name=heading)).to_be_visible()
    counted = tab.locator("section", has_text="Most changed files").locator("li").first
    changes = counted.locator("small").inner_text()
    counted.get_by_role("link").click()
    expect(tab.locator("main")).to_contain_text(changes)


def test_a_new_token_keeps_the_port(scratch, browser):
    old, new = (scratch.json("web", "--no-open", *more) for more in ([], ["--new-token"]))
    assert new["port"] == old["port"]
    with browser.new_page() as tab:
        assert [tab.goto(one["url"]).status for one in (old, new)] == [401, 200]
