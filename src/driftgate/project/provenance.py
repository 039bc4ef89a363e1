"""Where a run is made: the commit, the branch, and whether this is CI."""

import os
import subprocess
from pathlib import Path

from driftgate.project.config import Project

_GIT_TIMEOUT_S = 10
_CI_VARIABLES = ("CI", "GITHUB_ACTIONS", "GITLAB_CI", "CIRCLECI")
# CI checks out a commit rather than a branch, and names the branch in one of these.
_BRANCH_VARIABLES = (
    *("DRIFTGATE_BRANCH", "REGTRACE_BRANCH", "GITHUB_HEAD_REF", "GITHUB_REF_NAME"),
    *("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_BRANCH", "CIRCLE_BRANCH"),
)


def git(folder: Path, *arguments: str) -> bytes | None:
    """What git prints, or None if it fails."""
    try:
        return subprocess.run(
            ["git", *arguments], cwd=folder, capture_output=True, timeout=_GIT_TIMEOUT_S, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None


def git_position(folder: Path) -> tuple[str | None, str | None]:
    """The commit and the branch, as far as they are known."""
    found = git(folder, "rev-parse", "HEAD", "--abbrev-ref", "HEAD")
    commit, branch = found.decode("utf-8", "replace").split() if found else (None, None)
    named = next(filter(None, map(os.environ.get, _BRANCH_VARIABLES)), None)
    return commit, named or (None if branch == "HEAD" else branch)


def in_ci(project: Project) -> bool:
    if project.regtrace and not project.regtrace.config.output.ci_mode_auto_detect:
        return False
    return any(os.environ.get(name, "").lower() not in ("", "0", "false") for name in _CI_VARIABLES)
