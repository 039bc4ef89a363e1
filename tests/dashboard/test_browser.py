"""Every page and report in a real browser, with hostile text in all that people wrote."""

import re
import shutil

import pytest
from dashboard_kit import served_shop, serving
from playwright.sync_api import expect, sync_playwright

from driftgate.render.html import html_report
from driftgate.runs.project_record import ContractError, ProjectRun
from driftgate.server.dashboard import sign_in_link

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
FAULTS = """() => {
    document.querySelectorAll("details").forEach((each) => { each.open = true; });
    const has = (selector) => [...document.querySelectorAll(selector)];
    return Object.entries({
        "a script ran": window.hit,
        "markup took effect": has("img, body script, [onfocus], [onerror]").length,
        "our own markup shows": /<(span|a|div) |&(amp|lt|#\\d+);/.test(document.body.innerText),
        "a control has no name": has("input:not([type=hidden]), select").some((e) => !e.ariaLabel && !e.labels.length),
        "there is no heading": !has("h1").length,
    }).filter(([, found]) => found).map(([fault]) => fault);
}"""
expect.set_options(timeout=60_000)
SPILLS = "document.documentElement.scrollWidth > innerWidth"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    yield from served_shop(tmp_path_factory)


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("empty")) as served:
        yield served


@pytest.fixture(scope="module")
def browser(site, empty):
    """The servers start first, as Playwright keeps an event loop running in this thread."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=QUIET) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """The test fails if anything reaches the console, or if a page asks for anything but another page."""
    troubles = []
    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.on("request", lambda request: request.is_navigation_request() or troubles.append(request.url))
        yield page
    assert troubles == []


@pytest.fixture
def visit(page, site):
    page.goto(sign_in_link(site.workspace, site.url))
    return lambda name: page.goto(site.url + site.shop.addresses()[name])


def follow(link):
    """A click returns once the next page begins to arrive, and this once it is whole."""
    with link.page.expect_navigation():
        link.click()


def assert_sound(page, source):
    assert page.evaluate(FAULTS) == [], page.url
    assert not re.search(r"(?m)^\s*::|##\[|[\x1b\u202e]", source), page.url
    for width in (380, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert not page.evaluate(SPILLS), (page.url, width)


def test_hostile_text_stays_text_on_every_page(page, site, visit):
    for name in site.shop.addresses():
        assert_sound(page, visit(name).text())
        assert name in ("runs", "contract") or "</script><img" in page.inner_text("main"), name


def test_hostile_text_stays_text_in_every_report(page, site, folder):
    unevaluated = ProjectRun(runs=[], errors=[ContractError(site.shop.extra, site.shop.extra)], status="error")
    for name, document in (site.shop.documents | {"unevaluated": unevaluated}).items():
        (path := folder / f"{name}.html").write_text(source := html_report(document), "utf-8")
        page.goto(path.as_uri())
        assert_sound(page, source)
        assert "</script><img" in page.inner_text("main"), name
        assert page.locator("a[href]:not([href^='#'])").count() == 0
    assert page.inner_text(".badge.big") == "ERROR"


def test_a_report_filters_its_cases_with_no_server(page, site, folder):
    (path := folder / "report.html").write_text(html_report(site.shop.documents["run"]), "utf-8")
    page.goto(path.as_uri())
    shown = page.locator("[data-state]:visible")
    page.get_by_role("button", name="Broken 3").click()
    expect(shown).to_have_count(3)
    page.get_by_role("searchbox").fill("KETTLE")
    expect(shown).to_contain_text(["warranty"])
    page.get_by_role("button", name="Fixed 1").click()
    expect(page.get_by_text("Nothing matches.")).to_be_visible()


def test_from_a_run_to_the_words_that_changed(page, site, visit):
    visit("run")
    follow(page.get_by_role("link", name="Compare with the baseline"))
    assert page.locator("#cases [data-state]").evaluate_all("all => all.map(e => e.dataset.state)")[:5] == [
        *["broken"] * 3,
        *("fixed", "same"),
    ]
    first = page.locator("#cases details").first
    assert first.locator("del").all_inner_texts() == ["30", "a full refund"]
    assert first.locator("ins").all_inner_texts() == ["14", "store credit"]


def test_a_cell_of_the_confusion_matrix_leads_to_its_cases(page, visit):
    visit("decision")
    cell = page.locator(".matrix td.fail a").first
    count = int(cell.inner_text())
    follow(cell)
    expect(page.locator("#cases [data-state=failed]")).to_have_count(count)
    expect(page.locator("#cases [data-state]")).to_have_count(count)
    expect(page.locator("#properties details").first).to_contain_text("Shrunk input")


def test_from_a_change_to_the_failing_argument_and_a_label(page, site, visit):
    visit("agents")
    follow(page.get_by_role("link", name="high risk"))
    follow(page.locator("details", has_text="maximum 500 became 400").locator("td a").first)
    assert int(page.inner_text("#calls mark")) > 400
    page.get_by_label("Note").fill(f"too much{site.shop.extra}")
    page.get_by_label("Note").press("Enter")
    follow(page.get_by_role("button", name="Fail"))
    expect(page.get_by_role("button", name="Fail")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#calls mark")).to_be_visible()
    assert page.evaluate(FAULTS) == []
    trace = site.api("GET", re.search(r"/traces/\w+", page.url)[0])
    (label,) = (score for score in trace["eval_scores"] if score["source"] == "human")
    assert (trace["quality"], label["passed"], label["reason"][:8]) == ("fail", False, "too much")


def test_the_keyboard_is_enough(page, site):
    page.goto(f"{site.url}/traces")
    assert_sound(page, page.content())
    expect(page.get_by_label("Key")).to_be_focused()
    page.keyboard.insert_text(site.keys["member"])
    with page.expect_navigation(url=f"{site.url}/traces"):
        page.keyboard.press("Enter")
    page.keyboard.press("/")
    page.keyboard.insert_text("order a-1043")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    page.keyboard.press("j")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("Where is order A-1043?")
    for key in ("j", "j", "j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#steps details[open] summary b")).to_have_text(["plan", "get_order"])
    assert page.evaluate("document.cookie") == ""


def test_dark_follows_the_system_until_it_is_switched(page, visit):
    def is_dark():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 100

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.get_by_label("Switch between light and dark").click()
    visit("agents")
    assert not is_dark()


def test_a_search_goes_on_until_it_finds(page, site, visit, monkeypatch):
    monkeypatch.setattr("driftgate.workspace.browsing.SEARCH_SECONDS", 0)
    monkeypatch.setattr("driftgate.workspace.browsing._TEXT_STRIDE", 25)
    page.goto(f"{site.url}/traces?q=A-1040", wait_until="commit")
    expect(page.locator("[data-row]")).to_contain_text(["Where is order A-1040?"])
    assert "before=" in page.url


def test_empty_pages_say_what_to_do(page, empty):
    page.goto(sign_in_link(empty.workspace, empty.url))
    commands = {"Traces": "traces import", "Agents": "manifests register", "Datasets": "datasets create"}
    for section, command in (commands | {"Runs": "run"}).items():
        follow(page.get_by_role("link", name=section))
        expect(page.locator(".empty")).to_contain_text(f"driftgate {command}")
        assert_sound(page, page.content())
