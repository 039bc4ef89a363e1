"""Which commit a run was made from."""

import subprocess
from pathlib import Path

_GIT_TIMEOUT_S = 5


def git_position(folder: Path) -> tuple[str | None, str | None]:
    """The commit and the branch, as far as git knows them."""
    command = ["git", "rev-parse", "HEAD", "--abbrev-ref", "HEAD"]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_GIT_TIMEOUT_S, check=True)
    except (OSError, subprocess.SubprocessError):
        return None, None
    commit, branch = done.stdout.decode("utf-8", "replace").split()
    return commit, None if branch == "HEAD" else branch
