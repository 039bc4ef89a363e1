"""The dashboard over plain HTTP: who gets in, paging and filters, and traces of odd shapes."""

import html
import re
import uuid
from urllib.parse import quote

import pytest
from dashboard_kit import Visitor, link, listed, serve_command, served_shop, serving, text_in
from hypothesis import given, settings
from hypothesis import strategies as st

import driftgate
from driftgate.render.html import html_report
from driftgate.render.html.text import differences, percent
from driftgate.server.dashboard import sign_in_link
from driftgate.server.dashboard.visits import href
from driftgate.workspace import sessions


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    yield from served_shop(tmp_path_factory)


@pytest.fixture
def stranger(site):
    with Visitor(site.url) as visitor:
        yield visitor


@pytest.fixture(scope="module")
def member(site):
    with Visitor(site.url) as visitor:
        yield visitor.sign_in(site.keys["member"])


def csrf_in(page):
    return re.search(r'name="csrf" value="(\w+)"', page)[1]


def test_no_page_opens_without_a_session(site, stranger):
    download = href("runs", site.shop.runs[0].run_id, download="json")
    for headers in ({}, {"Authorization": f"Bearer {site.keys['ingest']}"}, {"Cookie": "driftgate_session=x"}):
        for address in (*site.shop.addresses().values(), download):
            reply = stranger.get(address, headers=headers, allow_redirects=False)
            assert (reply.status_code, reply.headers["Location"][:8], reply.text) == (303, "/sign-in", "")
    for key in ("wrong", "", site.keys["ingest"]):
        assert (stranger.post("/sign-in", data={"key": key}).status_code, len(stranger.cookies)) == (403, 0)


def test_a_session_ends_with_its_key_its_time_or_signing_out(site, stranger, monkeypatch):
    def is_in(**options):
        return stranger.get("/", allow_redirects=False, **options).status_code == 200

    key = site.new_key("member")
    reply = stranger.post("/sign-in", data={"key": key.key}, allow_redirects=False)
    cookie = reply.headers["Set-Cookie"].lower()
    assert ("httponly" in cookie, "samesite=lax" in cookie, key.key in cookie, is_in()) == (True, True, False, True)
    assert stranger.get("/api/v1/traces").status_code == 401
    site.api("DELETE", f"/keys/{key.id}")
    assert not is_in()
    kept = stranger.sign_in(site.keys["admin"]).cookies.get_dict()
    stranger.post("/sign-out", data={"csrf": csrf_in(stranger.page("/"))})
    assert (len(stranger.cookies), is_in(cookies=kept)) == (0, False)
    monkeypatch.setattr(sessions, "KEY_SESSION_SECONDS", 0)
    stranger.sign_in(site.keys["admin"])
    assert not is_in()
    behind_tls = {"headers": {"X-Forwarded-Proto": "https"}, "allow_redirects": False}
    assert "Secure" in stranger.post("/sign-in", data={"key": site.keys["admin"]}, **behind_tls).headers["Set-Cookie"]


def test_the_link_that_serve_prints_works_once(folder):
    with serve_command(folder) as server, Visitor(server.url) as first, Visitor(server.url) as second:
        address = re.search(r"Dashboard: (\S+)", server.printed)[1]
        assert "No runs yet" in first.get(address).text
        assert "That link has been used" in second.get(address).text
        assert "No runs yet" in first.get(address).text
    assert address.partition("=")[2] not in (folder / "server.log").read_text("utf-8")


def test_a_link_expires_and_is_no_session(site, stranger, member, monkeypatch):
    token = sign_in_link(site.workspace, site.url).partition("=")[2]
    assert "/sign-in" in stranger.get("/", cookies={member.cookies.keys()[0]: token}).url
    monkeypatch.setattr(sessions, "LINK_SECONDS", 0)
    assert "too old" in stranger.get(sign_in_link(site.workspace, site.url)).text


def test_forms_from_elsewhere_are_refused(site, member, stranger):
    trace_id = site.shop.trace_ids[0]
    for headers in ({"Sec-Fetch-Site": "same-site"}, {"Origin": "null"}):
        assert stranger.post("/sign-in", data={"key": site.keys["admin"]}, headers=headers).status_code == 403
    anothers = csrf_in(stranger.sign_in(site.keys["member"]).page("/"))
    for csrf in ("", "é", anothers):
        assert member.post(f"/traces/{trace_id}", data={"label": "fail", "csrf": csrf}).status_code == 403
    assert site.api("GET", f"/traces/{trace_id}")["quality"] is None
    policy = member.get("/").headers["Content-Security-Policy"]
    assert ("default-src 'none'" in policy, "frame-ancestors 'none'" in policy, "unsafe" in policy) == (1, 1, 0)


@pytest.mark.parametrize("wanted", ["//127.0.0.1:1", "http://127.0.0.1:1", "/\\127.0.0.1:1", "/\t/x", "/a\r\nX: 1"])
def test_signing_in_leads_nowhere_else(member, wanted):
    assert member.get("/sign-in", params={"next": wanted}, allow_redirects=False).headers["Location"] == "/"


def test_every_link_leads_to_a_page(site, member):
    pages = [member.page(address) for address in site.shop.addresses().values()]
    links = {html.unescape(found) for page in pages for found in re.findall(r'href="(/[^"#]*)', page)}
    # One of each shape.
    shapes = {re.sub(r"[\w-]{28,}|(?<==)[^&]{15,}", "", address): address for address in sorted(links)}
    assert len(shapes) > 30
    for address in shapes.values():
        member.page(address)


def test_what_is_missing_or_malformed_is_said(site, member):
    for section in ("runs", "traces", "agents", "checks", "manifests", "repair", "replays", "datasets"):
        for name in ("none", "../store.db", "\0"):
            reply = member.get(href(section, name))
            assert (reply.status_code, "There is no" in reply.text) == (404, True), section
    others = href("compare", old=site.shop.runs[0].run_id, new=site.shop.documents["decision"].run_id)
    for address in ("/?page=0", "/traces?before=1e99", "/traces?since_days=nan", "/compare", others):
        assert member.get(address).status_code == 400, address


def test_a_run_with_an_impossible_figure_is_refused(site, member):
    record = member.get(href("runs", site.shop.runs[-1].run_id, download="json")).json()
    record["results"][0]["before"]["first"] = 1e308
    assert "before.first" in site.api("POST", "/runs", record, status=400)["detail"]


def test_the_links_that_decimalai_prints(site, member):
    name = "team a/bot"
    for label in ("v1", "v2"):
        candidate = {"agent_name": name, "version_label": label, "prompts": {"system": f"Be {label}."}}
        check = site.api("POST", "/regression-check", {"agent_name": name, "candidate": candidate})
    assert check["verdict_message"] in text_in(member.get(f"/agents/{quote(name)}/regression/{check['id']}").text)
    assert "candidate v2 after v1" in text_in(member.page(f"/agents/{quote(name)}?tab=manifests"))
    assert "<del>search_faq</del>" in member.page(f"/repair/{site.shop.repair.batch_id}")


def test_an_unknown_address_is_a_page_for_a_browser_and_json_for_the_rest(member):
    page = member.get("/nowhere", headers={"Accept": "text/html,*/*"})
    assert (page.status_code, "Go to the runs" in page.text) == (404, True)
    assert member.get("/api/v1/skills").json() == {"detail": "Not Found"}
    assert member.get("/runs").url == f"{member.url}/"


def test_a_repair_is_previewed_and_undone(site, member):
    batch = site.api("POST", f"/repair/{site.shop.repair.batch_id}/undo")
    assert "It was undone" in member.page(f"/repair/{batch['batch_id']}")
    preview = member.page(href("agents", site.shop.agent, tab="compatibility", preview="true"))
    assert ("A repair would rewrite 19 traces" in preview, "<ins>search_help</ins>" in preview) == (True, True)
    site.shop.repair = site.shop.call("apply_repair", **{k: batch[k] for k in ("old_manifest_id", "new_manifest_id")})


def test_compatibility_grades_the_newest_traces_until_all_are_asked_for(site, member, monkeypatch):
    monkeypatch.setattr("driftgate.server.dashboard.agents._GRADED_AT_FIRST", 10)
    some = member.page(href("agents", site.shop.agent, tab="compatibility"))
    assert ("of 10 traces" in some, "only the newest" in some) == (True, True)
    assert {name for _, name in listed(some)} <= {each[:8] for each in site.shop.trace_ids[-10:]}
    whole = member.page(html.unescape(re.search(r'href="([^"]*)">Grade all traces', some)[1]))
    assert ("of 60 traces" in whole, "only the newest" in whole) == (True, False)


def walk(visitor, address, entries):
    found = []
    while address:
        found += entries(page := visitor.page(address))
        address = link(page, "next")
    return found


def test_cases_are_paged_filtered_and_searched(folder, write):
    def run(is_right, numbers):
        cases = [
            {"id": f"c{n}", "input": {"text": f"Größe {n}"}, "expected": "yes", "tags": ["odd"] * (n % 2)}
            | {"output": "yes" if is_right(n) else "no"}
            for n in numbers
        ]
        return driftgate.test(write("c.json", {"evaluators": ["equals", {"contains": "e"}], "cases": cases}))

    old, new = run(lambda n: n != 5, range(-1, 119)), run(lambda n: n < 110, range(120))
    with serving(folder) as served, Visitor(served.url) as visitor:

        def names(address=f"/runs/{new.run_id}", **query):
            return [name for _, name in walk(visitor, href(address[1:], **query), listed)]

        visitor.sign_in(served.keys["member"])
        assert names() == [f"c{n}" for n in (*range(110, 120), *range(110))]
        assert names(state="passed", tag="odd") == [f"c{n}" for n in range(1, 110, 2)]
        assert names(q="GRÖSSE 11", evaluator="contains") == [f"c{n}" for n in range(110, 120)]
        assert names(q="probabilities") == names(state="flaky") == []
        compared = listed(visitor.page("/compare", old=old.run_id, new=new.run_id))
        moved = [*(("broken", f"c{n}") for n in range(110, 119)), ("fixed", "c5"), ("added", "c119")]
        assert compared[:13] == [*moved, ("removed", "c-1"), ("same", "c0")]
        assert len(names("/compare", old=old.run_id, new=new.run_id)) == 121
        assert visitor.get(f"/runs/{new.run_id}?download=json").json()["status"] == "fail"


@pytest.mark.parametrize("seconds", [0, 60])
def test_traces_are_paged_filtered_and_searched(site, member, monkeypatch, seconds):
    for name, value in {"SEARCH_SECONDS": seconds, "_TEXT_STRIDE": 30, "_STRIDE": 55}.items():
        monkeypatch.setattr(f"driftgate.workspace.browsing.{name}", value)

    def found(**query):
        address = href("traces", agent_name=site.shop.agent, source_type="production", **query)
        return walk(member, address, re.compile(r'data-row href="/traces/(\w+)').findall)

    ids = site.shop.trace_ids
    assert found() == ids[::-1]
    assert found(status="error") == [ids[57], ids[32], ids[7]]
    assert found(q="CLOSE my") == found(q="close_account") == [ids[59], ids[39], ids[19]]
    assert found(q=ids[3][:8]) == [ids[3]]
    assert len(found(q='" onfocus')) == 60
    assert found(q="rendered_input") == found(q="%") == []


DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e300, 1e300) | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["role", "content", "tool_calls", "name", "type", "error"]), inner, max_size=3
        )
    ),
    max_leaves=5,
)
IDS = st.sampled_from(["a", "b", "c"]) | DATA
TIMES = dict.fromkeys(("started_at", "ended_at"), st.sampled_from(["2026-01-01", "2026-01-02T00:00:00Z"]) | DATA)
SPANS = st.fixed_dictionaries(
    {"name": st.just("step"), "span_type": st.sampled_from(["llm", "tool", "x y"])},
    optional={"id": IDS, "parent_span_id": IDS, **TIMES}
    | dict.fromkeys(("input_preview", "output_preview", "attributes", "otel"), DATA),
)
CALLS = st.fixed_dictionaries(
    {"model_name": st.just("m")},
    optional={"span_id": IDS, **TIMES} | dict.fromkeys(("rendered_input", "output", "latency_ms", "status"), DATA),
)
OTHERS = dict.fromkeys(("user_input", "final_output", "error_message", "replay_of", "repairs", "quality"), DATA)


@settings(max_examples=50)
@given(st.lists(SPANS, max_size=4), st.lists(CALLS, max_size=2), st.fixed_dictionaries({}, optional=OTHERS), st.text())
def test_any_stored_trace_has_a_page_with_every_span(site, member, spans, calls, others, ending):
    trace = {"id": f"{uuid.uuid4()}{ending[:9]}", "agent_name": "odd", "spans": spans, "llm_calls": calls, **others}
    (trace_id,) = site.shop.call("ingest_traces", traces=[trace]).trace_ids
    assert member.page(href("traces", trace_id)).count('<b class="clip">step</b>') == len(spans)


@given(*[st.text("ab <&.1\n漢", max_size=20)] * 2)
def test_marking_differences_loses_and_adds_nothing(before, after):
    marked = differences(before, after)
    assert [html.unescape(re.sub("</?(del|ins)>", "", side)) for side in marked] == [before, after]
    assert ("<" in "".join(marked)) == (before != after)


def test_a_rate_is_never_rounded_to_perfect():
    assert [percent(share) for share in (1, 0.99999, 0.5, 0.00001, 0)] == ["100%", ">99.9%", "50%", "<0.1%", "0%"]


def test_a_long_report_keeps_the_worst_and_says_so():
    cases = [{"input": f"q{n}", "expected": "a", "output": "a" if n < 200 else "b" * 30_000} for n in range(201)]
    record = driftgate.test({"evaluators": ["equals"], "cases": cases})
    short, whole = html_report(record), html_report(record, verbose=True)
    assert (listed(short)[0][0], len(listed(short)), len(listed(whole))) == ("failed", 200, 201)
    assert ("the first 200 of 201" in short, "and 10,000 more characters" in short) == (True, True)
