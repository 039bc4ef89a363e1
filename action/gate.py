"""The action's gate: run one command, keep its report, and exit as it did."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path


def with_baseline_ref(words: list[str], ref: str) -> list[str]:
    if not ref or words[:1] != ["run"] or any(word.startswith("--baseline-ref") for word in words):
        return words
    # A checkout has only one commit, unless it is told otherwise.
    known = subprocess.run(["git", "cat-file", "-e", "--end-of-options", ref], capture_output=True, check=False)
    if known.returncode:
        subprocess.run(["git", "fetch", "--quiet", "--depth=1", "--end-of-options", "origin", ref], check=False)
    return [*words, f"--baseline-ref={ref}"]


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


def main() -> int:
    words = with_baseline_ref(shlex.split(os.environ["GATE_COMMAND"]), os.environ["GATE_BASELINE_REF"])
    report = Path(tempfile.mkdtemp(dir=os.environ["RUNNER_TEMP"]), "driftgate.md")
    # With -P, a file of the project's such as `secrets.py` stands in for no module, as under `driftgate` itself.
    command = [sys.executable, "-P", "-m", "driftgate", *words, "--format", "github"]
    code = subprocess.run(command, env=os.environ | {"GITHUB_STEP_SUMMARY": str(report)}, check=False).returncode
    if code not in (0, 1, 2) or not report.exists():
        report.write_text(f"## ⛔ ERROR: Driftgate ended with no report (exit code {code}); see the log\n", "utf-8")
        code = 2
    append("GITHUB_STEP_SUMMARY", report.read_text("utf-8"))
    append("GITHUB_OUTPUT", f"exit-code={code}\nreport={report}\n")
    return code


if __name__ == "__main__":
    sys.exit(main())
