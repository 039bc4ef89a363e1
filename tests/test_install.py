"""Real installs from a git URL. Dependencies come through the import path, so no index is needed."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
VERSION = "src/driftgate/version.py"
BROKEN = "import driftgate.errors as e; raise e.DriftgateError('a bad release')"


class Source:
    def __init__(self, folder):
        self.folder, self.url = folder, f"git+{folder.as_uri()}"
        shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("README.md", "LICENSE", ".gitignore"):
            shutil.copy(ROOT / name, folder)
        self.git("init", "--initial-branch=main")
        project = re.sub(r"(?ms)^dependencies = \[.*?^\]", "", (ROOT / "pyproject.toml").read_text())
        self.commit({"pyproject.toml": project, VERSION: '__version__ = "1.0"'})

    def git(self, *words):
        who = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        subprocess.run(["git", "-C", self.folder, *who, *words], check=True, capture_output=True)

    def commit(self, files):
        for name, text in files.items():
            (self.folder / name).write_text(text)
        self.git("add", ".")
        self.git("commit", "-m", "change")

    def release(self, version, files=()):
        self.commit({VERSION: f'__version__ = "{version}"', **dict(files)})
        self.git("tag", "-a", "-m", version, f"v{version}")


@pytest.fixture
def source(folder):
    (libraries := folder / "libraries").mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "driftgate" not in entry.name:
            (libraries / entry.name).symlink_to(entry)
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        del os.environ[name]
    os.environ |= {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(libraries),
        "UV_TOOL_DIR": str(folder / "tools"),
        "UV_TOOL_BIN_DIR": str(folder / "bin"),
        "UV_CACHE_DIR": str(folder / "cache"),
        **dict.fromkeys(("UV_OFFLINE", "UV_NO_CONFIG", "UV_NO_BUILD_ISOLATION", "PIP_NO_INDEX"), "1"),
        # pip reads these two the other way round.
        **dict.fromkeys(("PIP_NO_BUILD_ISOLATION", "PIP_COMPILE"), "0"),
    }
    return Source(folder / "source")


def test_upgrade_rollback_and_uninstall_with_uv_tool(cli, source, folder):
    """The wheel is built from a commit, so a file that packaging leaves out would be missed here."""
    subprocess.run(["uv", "tool", "install", "-q", "--python", sys.executable, source.url], check=True)
    cli.command = (folder / "bin/driftgate",)
    (package,) = folder.glob("tools/driftgate/lib/*/site-packages/driftgate")
    assert files_in(package) == files_in(ROOT / "src/driftgate")
    assert cli("init", "--dir", "project").code == 0
    project = files_in(folder / "project")

    source.release("1.1")
    source.release("1.2rc1", {"src/driftgate/project/testing.py": BROKEN})
    assert "v1.1" in cli("upgrade", "--dry-run").out
    done = cli("upgrade")
    assert (done.code, "give --yes" in done.err) == (1, True)
    assert cli("upgrade", "-y", cwd="project").out.endswith("Driftgate 1.1 is installed, and works.\n")

    receipt = (folder / "tools/driftgate/uv-receipt.toml").read_text()
    done = cli("upgrade", "--yes", "--prerelease")
    assert (done.code, "a bad release" in done.err, "1.1 was restored" in done.err) == (1, True, True)
    assert (folder / "tools/driftgate/uv-receipt.toml").read_text() == receipt
    assert "a bad release" not in (package / "project/testing.py").read_text()
    assert cli("upgrade").out == "Driftgate 1.1 is up to date.\n"

    assert cli("uninstall", "--yes", cwd="project").code == 0
    assert not (folder / "bin/driftgate").exists()
    assert files_in(folder / "project") == project


def test_pip_follows_the_branch_of_a_source_with_no_releases(cli, source, folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    subprocess.run(["env/bin/python", "-m", "pip", "install", "-q", source.url], check=True)
    cli.command = (folder / "env/bin/driftgate",)
    (package,) = folder.glob("env/lib/*/site-packages/driftgate")
    source.commit({"src/driftgate/added.py": ""})
    assert cli("upgrade", "--yes", "--no-verify").out.endswith("Driftgate 1.0 is installed.\n")
    assert (package / "added.py").exists()

    (record,) = package.parent.glob("driftgate-*/direct_url.json")
    record.unlink()
    done = cli("upgrade", "--yes")
    assert (done.code, "a package of the same name" in done.err) == (1, True)
    assert (cli("uninstall", "-y").code, (package / "added.py").exists()) == (0, False)


def test_a_checkout_is_never_replaced(cli):
    done = cli("upgrade", "--yes")
    assert (done.code, "runs from its source" in done.err) == (1, True)


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}
