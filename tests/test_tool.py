"""`demo` and `completion`."""

import re
import shutil
import subprocess
import sys
from pathlib import Path


def test_the_demo_shows_real_findings_and_keeps_to_its_own_folder(cli, folder):
    outside = {"DRIFTGATE_STORE": str(folder / "team.db"), "TMPDIR": str(folder), "CI": "true"}
    done = cli("demo", env=outside)
    (own,) = folder.iterdir()
    assert (done.code, f"cd {own}\n  driftgate serve" in done.out) == (0, True)
    for finding in ("BROKEN  large-refund", "FLAKY  hours", "SHRUNK  casing/", "is greater than the maximum of 200"):
        assert finding in done.out
    commands = re.findall(r"\$ driftgate (.*)", done.out)
    started = [cli.start(*command.split(), cwd=own) for command in commands]
    assert [cli.finish(process).code for process in started] == [1, 1, 1]
    assert "is in use" in cli("demo", "--dir", own).err


def test_the_example_project_passes(cli):
    shutil.copytree(Path(__file__).parent.parent / "examples/support", "support")
    assert cli("run", "--config", "support", "--ci").code == 0


def test_bash_completes_commands_and_choices():
    script = f"""
        PATH={Path(sys.executable).parent}:$PATH
        eval "$(driftgate completion bash)"
        COMP_WORDS=(driftgate regr); COMP_CWORD=1; _driftgate_completion driftgate
        COMP_WORDS=(driftgate run --format ju); COMP_CWORD=3; _driftgate_completion driftgate
        echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("regression-check junit\n", "")
