import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_it_runs_when_installed_from_a_git_url(folder):
    """pip builds the wheel from a commit, so a file that packaging leaves out would be missed here."""
    source = folder / "source"
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-C", source, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for command in (["init"], ["add", "."], ["commit", "-m", "all"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", "site", f"git+{source.as_uri()}"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    assert (folder / "site/driftgate/py.typed").exists()
    # -S leaves the editable install out; its dependencies come back through the path.
    environment = {"PYTHONPATH": f"{folder / 'site'}:{sysconfig.get_path('purelib')}"}
    for command in (["init"], ["run"]):
        subprocess.run([sys.executable, "-S", "site/bin/driftgate", *command], env=environment, check=True)
