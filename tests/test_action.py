"""The steps of action.yml, run as a runner would, against a stand-in for GitHub's API."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

ROOT = Path(__file__).parent.parent
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
BOT, PERSON = {"login": "github-actions[bot]", "type": "Bot"}, {"login": "someone", "type": "User"}


class GitHub:
    def __init__(self):
        self.comments = [{"id": n, "user": PERSON, "body": "Looks fine."} for n in range(120)]
        self.head, self.may_write = "head", True

    def __call__(self, seen):
        assert seen.headers["authorization"] == "Bearer the-token"
        url = urlsplit(seen.path)
        if url.path == "/user" or (seen.body and not self.may_write):
            return 403, {"message": "Resource not accessible by integration"}
        if url.path == "/repos/o/r/pulls/7":
            return {"head": {"sha": self.head}}
        if seen.method == "PATCH":
            self.comments[int(url.path.removeprefix("/repos/o/r/issues/comments/"))] |= seen.body
            return {}
        assert url.path == "/repos/o/r/issues/7/comments"
        if seen.method == "POST":
            self.comments.append({"id": len(self.comments), "user": BOT} | seen.body)
            return 201, {}
        size, page = (int(parse_qs(url.query)[name][0]) for name in ("per_page", "page"))
        return self.comments[(page - 1) * size : page * size]

    @property
    def own(self):
        return [comment["body"] for comment in self.comments if comment["user"] == BOT]


def git(*words):
    who = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    return subprocess.run(["git", *who, *words], check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def github():
    return GitHub()


@pytest.fixture
def act(folder, write, serve, github):
    shutil.copytree(ROOT / "examples/support", "origin/app", ignore=shutil.ignore_patterns(".driftgate"))
    for words in (["init"], ["add", "."], ["commit", "-m", "base"], ["commit", "--allow-empty", "-m", "head"]):
        git("-C", "origin", *words)
    git("clone", "--depth=1", (folder / "origin").as_uri(), "checkout")
    runner = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "CI": "true",
        "RUNNER_TEMP": folder,
        "GITHUB_ACTION_PATH": ROOT,
        "GITHUB_API_URL": serve(github).url,
        "GITHUB_EVENT_PATH": write("event.json", {"pull_request": {"number": 7, "head": {"sha": "head"}}}),
        "GITHUB_WORKSPACE": folder / "checkout",
        "GITHUB_REPOSITORY": "o/r",
        **dict.fromkeys(("GITHUB_WORKFLOW", "GITHUB_JOB", "GITHUB_RUN_ID", "GITHUB_SERVER_URL"), "x"),
        **dict.fromkeys(("PIP_NO_DEPS", "PIP_NO_INDEX"), "1"),
        **dict.fromkeys(("PIP_NO_BUILD_ISOLATION", "PIP_COMPILE"), "0"),
        "PIP_TARGET": folder / "site",
    }
    base = git("-C", "origin", "rev-parse", "HEAD~1")

    def act(**given):
        """The first exit code that is not 0, and the log."""
        values = {"github.token": "the-token", "github.event.pull_request.base.sha": base, "toJSON(matrix)": "null"}

        def filled(text):
            return re.sub(r"\$\{\{ (.*?) \}\}", lambda match: values.get(match[1], ""), text)

        values |= {f"inputs.{name}": filled(each["default"]) for name, each in ACTION["inputs"].items()}
        given = {"install": "false", "working-directory": "app"} | given
        values |= {f"inputs.{name}": value for name, value in given.items()}
        files = {"GITHUB_OUTPUT": write("output", ""), "GITHUB_STEP_SUMMARY": write("summary", "")}
        code, log = 0, ""
        for step in ACTION["runs"]["steps"]:
            condition = step.get("if", "")
            switches = re.findall(r"(inputs\.\w+) == 'true'", condition)
            if (code and "!cancelled()" not in condition) or any(values[name] != "true" for name in switches):
                continue
            own = {name: filled(value) for name, value in step["env"].items()}
            done = subprocess.run(
                ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
                env=os.environ | {name: str(value) for name, value in (runner | files | own).items()},
                cwd=folder / "checkout" / filled(step.get("working-directory", "")),
                capture_output=True,
                text=True,
                check=False,
            )
            code, log = code or done.returncode, log + done.stdout + done.stderr
            outputs = re.findall("(.*?)=(.*)", files["GITHUB_OUTPUT"].read_text())
            values |= {f"steps.gate.outputs.{name}": value for name, value in outputs}
        return code, log

    return act


def test_one_comment_follows_the_verdict(act, github, folder, write):
    write("checkout/app/click.py", "raise SystemExit(3)")
    assert act(install="true", extras="postgres")[0] == 0
    assert (folder / "site/driftgate/version.py").exists()
    (passed,) = github.own
    assert "# ✅ PASS" in passed
    assert "Nothing was accepted" in passed
    github.comments[0]["body"] = passed

    bot = folder / "checkout/app/bot.py"
    bot.write_text(bot.read_text().replace("reset link", "letter"))
    code, log = act()
    (failed,) = github.own
    assert (code, "# ❌ FAIL" in failed, "--case locked-out" in failed) == (1, True, True)
    assert "::error title=answers%3A case[locked-out],file=app/contracts/answers.yaml::" in log
    assert (folder / "summary").read_text() in failed
    assert "exit-code=1\n" in (folder / "output").read_text()

    bot.write_text("import os, signal; os.kill(os.getpid(), signal.SIGKILL)")
    assert act()[0] == 2
    (killed,) = github.own
    assert ("⛔ ERROR" in killed, github.comments[0]["body"]) == (True, passed)


def test_a_failed_install_is_reported(act, github):
    assert act(install="true", extras="]$(touch injected)")[0] == 1
    assert "could not be run" in github.own[0]
    assert not Path("checkout/injected").exists()


def test_the_verdict_stands_without_a_comment(act, github):
    github.may_write = False
    code, log = act(command="test 'no such.yaml'")
    assert (code, "::warning" in log, "no such.yaml" in log) == (2, True, True)
    github.may_write, github.head = True, "newer"
    assert (act(command="--version")[0], github.own) == (2, [])


def test_the_documented_workflow_gives_inputs_that_exist():
    workflow, gitlab = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.S))
    assert workflow["jobs"]["gate"]["steps"][-1]["with"].keys() <= ACTION["inputs"].keys()
    assert gitlab["driftgate"]["artifacts"]["reports"]["junit"] in json.dumps(gitlab["driftgate"]["script"])
