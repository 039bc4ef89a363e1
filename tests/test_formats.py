"""Markdown, JUnit and GitHub's annotations: they agree with the exit code, and keep text as text."""

import re
import shlex
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml
from markdown_it import MarkdownIt

import driftgate
from driftgate.render.ansi import literal
from driftgate.render.documents import Rendering
from driftgate.render.github import annotations
from driftgate.render.junit import junit
from driftgate.render.markdown import markdown
from driftgate.render.outline.model import Item, Outline, Section, Table

FIXTURES = Path(__file__).parent / "fixtures"
HOSTILE = (
    "</code></details><img src=x onerror=a> | @team #1 [a](http://b) www.c.de `x` ``` **b** _i_ $x$ :+1: =1+1 &amp;"
    "\n::error::x\r# h\x1b[2J##[group]]]>%0A\x00\ufffe\u202e"
)
OUR_TAGS = {
    "h1",
    "h2",
    "code",
    "table",
    "thead",
    "tbody",
    "tr",
    "th",
    "td",
    "br",
    "ul",
    "li",
    "details",
    "summary",
    "p",
}


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def red_tests(xml):
    suites = JUnitXml.fromstring(xml.encode())
    red = [test.name for suite in suites for test in suite if any(isinstance(r, Failure | Error) for r in test.result)]
    assert len(red) == suites.failures + suites.errors
    return red


def looks_red(name, text):
    if name == "junit":
        return bool(red_tests(text))
    if name == "html":
        return bool(re.search(r"<title>[^<]*(fail|error)", text, re.I))
    return bool(re.match(r"#+ \S+ (FAIL|ERROR)|::error ", text))


def recorded(*outputs, **more):
    cases = [{"id": f"c{n}", "input": "q", "expected": "yes", "output": output} for n, output in enumerate(outputs)]
    return {"name": "qa", "evaluators": ["equals"], "cases": cases} | more


def documents():
    for name in ("menu-allergens", "recycling-upgrade", "expense-claims"):
        shutil.copytree(FIXTURES / "decisions" / name, name)
    yield from (driftgate.test(recorded("yes", output)) for output in ("yes", "no"))
    yield driftgate.test(recorded("yes", "no", requirements={"min_pass_rate": 0.5}, warnings={"min_pass_rate": 1}))
    yield (fuzzed := driftgate.test("menu-allergens/decguard.yaml", mode="all"))
    driftgate.save_report(fuzzed, "fuzz.json")
    yield driftgate.replay("fuzz.json")
    yield (side_by_side := driftgate.compare("recycling-upgrade/decguard.yaml"))
    yield driftgate.diff(*side_by_side.runs[:2], contract="recycling-upgrade/decguard.yaml")
    yield driftgate.diff(side_by_side.runs[0], side_by_side.runs[0])
    yield driftgate.check("expense-claims/decguard.yaml", "expense-claims/march.json")
    yield driftgate.run("recycling-upgrade")
    Path("driftgate.yaml").write_text("contracts: [broken.yaml, recycling-upgrade/decguard.yaml]")
    Path("broken.yaml").write_text("nme: x")
    yield driftgate.run()


def test_every_format_is_red_exactly_when_the_exit_code_is():
    seen = set()
    for document in documents():
        seen.add(document.status)
        for strict in (False, True):
            rendering = Rendering(document, fail_on_warn=strict)
            is_red = bool(document.exit_code or (strict and document.status == "warn"))
            for name in ("markdown", "junit", "github", "html"):
                text = b"".join(rendering.chunks(name)).decode()
                assert looks_red(name, text) == is_red, (document, name, strict)
                assert is_red or "::error" not in text
    assert seen == {"pass", "warn", "fail", "error"}


@given(
    st.lists(
        st.sampled_from([*HOSTILE, "\\", "~", "!", "é", "<!--", "-->", "www.", "::"]), min_size=1, max_size=30
    ).map("".join)
)
@example(HOSTILE)
def test_hostile_text_stays_text(text):
    items = [Item("gate", text, "fail", [text]), Item("case", text, "fail", [text], [("input", text)])]
    section = Section(text, "fail", f"{text}.", items, text, Table(["Metric"], [[text]]), [text])
    outline = Outline("fail", "", [section], [text])
    page = Page(source := markdown(outline, verbose=True))
    assert page.tags <= OUR_TAGS
    assert page.text.count(literal(text).strip().replace("\ufffe", "\ufffd")) >= 9
    assert not re.search(r"www\.|://|@", source)
    xml = junit(outline)
    assert len(red_tests(xml)) == 2
    assert not re.search(r"(?m)^\s*::|##\[|\x1b", source + xml)
    commands = list(annotations(outline, lambda file: file))
    assert commands
    assert all(re.fullmatch(r"::error title=[^,:]*,file=[^,:]*::([^%\r\n\x1b]|%25|%0A)*", line) for line in commands)


def test_the_verdict_comes_before_a_projects_notes_and_their_links_work():
    link = "http://127.0.0.1:4318/runs/run_1"
    text = markdown(Outline("pass", "", [Section("qa", "pass", "fine", notes=[f"a {link}"])], [f"qa is at {link}"]))
    assert text.startswith("## ✅ PASS")
    assert MarkdownIt().render(text).count(f'<a href="{link}">') == 1


def test_junit_names_never_repeat():
    items = [Item("case", "a\n", "pass"), Item("case", "a\\n", "fail")]
    assert red_tests(junit(Outline("fail", "", [Section("qa", "fail", "", items)]))) == ["case[a\\n] (2)"]


@pytest.mark.parametrize("count", [1, 12, 2000])
def test_a_comment_fits_and_keeps_what_failed(count):
    long = "<é>" * 1000
    items = [Item("case", str(n), "fail", [long] * 20, [("input", long), ("actual", long)]) for n in range(20)]
    sections = [Section("bad", "fail", "1 failed", items)] + [Section(f"s{n}", "fail", "", items) for n in range(count)]
    text = markdown(Outline("fail", "all failed", sections))
    assert len(text.encode()) <= 60_000
    assert text.startswith("# ❌ FAIL: all failed\n\n## ❌ FAIL <code>bad</code>")
    assert ("cut off" in text) == (count == 2000)
    assert f"s{count - 1}<" in text or count == 2000


@pytest.mark.parametrize("name", ["markdown", "junit", "github", "html", "json"])
def test_an_error_replaces_an_earlier_green_report(cli, write, folder, name):
    write("qa.json", recorded("yes"))
    assert cli("test", "qa.json", "-f", name, "-o", "report").code == 0
    write("qa.json", "{")
    done = cli("test", "qa.json", "-f", name, "-o", "report", env={"GITHUB_STEP_SUMMARY": "summary"})
    text = (folder / "report").read_text()
    assert (done.code, "qa.json" in text) == (2, True)
    assert text == done.out if name == "json" else looks_red(name, text)
    assert name != "github" or looks_red("markdown", (folder / "summary").read_text())


def test_an_error_never_replaces_what_is_not_a_report_or_is_being_read(cli, write, folder):
    driftgate.save_report(driftgate.test(recorded("yes")), "run.json")
    kept = {path: path.read_bytes() for path in (write("cases.csv", "input\nq\n"), folder / "run.json")}
    done = cli("test", "qa.yaml", "--repeats", 0, "-f", "junit", "-o", "cases.csv")
    assert (done.code, red_tests(done.out)) == (2, ["verdict"])
    assert looks_red("markdown", cli("run", "--no-such", "-f", "markdown").out)
    assert cli("diff", "run.json", "missing.json", "--output=./run.json").code == 2
    assert cli("report", "run.json", "-f", "markdown", "-o", "run.json").code == 2
    assert {path: path.read_bytes() for path in kept} == kept


def test_the_command_in_the_comment_accepts_the_change(cli, write):
    contract = recorded("yes", "yes", "yes")
    contract["cases"][1]["id"] = "it's `$(odd)`"
    write("driftgate.yaml", "contracts: my qa.json")
    write("my qa.json", contract)
    assert driftgate.run() and cli("baseline", "pin").code == 0
    contract["cases"][1]["output"] = "no"
    write("my qa.json", contract)
    commands = re.search(r"```sh\n(.*)\n```", cli("run", "-f", "markdown").out, re.S)[1].splitlines()
    assert [cli(*shlex.split(command)[1:]).code for command in commands] == [1, 0]
    assert red_tests(junit(Rendering(accepted := driftgate.run()).outline)) == []
    assert accepted.passed


def test_no_command_is_offered_where_a_baseline_would_not_help(write):
    write("decguard.yaml", recorded("yes", "no", requirements={"min_pass_rate": 0.5}))
    assert driftgate.run()
    write("decguard.yaml", recorded("yes", "no", requirements={"min_pass_rate": 0.9}))
    assert "```" not in markdown(Rendering(failed := driftgate.run()).outline)
    assert not failed.passed


def test_agent_checks_have_the_same_formats(cli, write, folder):
    support = FIXTURES / "agents" / "support-agent"
    cli("manifests", "register", support / "v1.json")
    cli("traces", "import", support / "traces.jsonl")
    check = ("regression-check", "--agent", "support-agent", "--candidate", support / "v2.json")
    done = cli(*check, "--trace-window-days", 99999, "-f", "junit", "-o", "out.xml")
    assert (done.code, red_tests((folder / "out.xml").read_text())[0]) == (1, "gate[risk]")
    assert "Affected traces" in done.out
    done = cli(*check, "--trace-window-days", 99999, "--fail-on", "none", "-f", "markdown")
    assert (done.code, done.out.startswith("## ⚠️ WARN"), "greater than the maximum" in done.out) == (0, True, True)
    done = cli("compat-check", "--agent", "support-agent", "-f", "markdown")
    assert (done.code, "driftgate repair preview" in done.out) == (0, True)
    done = cli("compat-check", "--agent", "support-agent", "--api-key", "with-no-url", "-f", "junit")
    assert (done.code, red_tests(done.out)) == (1, ["verdict"])
