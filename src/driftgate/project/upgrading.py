"""`upgrade`: find what is newest at this copy's source, install it, try it, and go back if it does not work."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from driftgate.errors import DriftgateError
from driftgate.project.installation import (
    NAME,
    PACKAGE,
    PIPX_RECEIPT,
    UV_RECEIPT,
    Command,
    Installation,
    Source,
    installed,
    requirement,
)

_LOOK_TIMEOUT_S = 120
_LINES_SHOWN = 15


class Upgrade(NamedTuple):
    label: str
    commit: str | None
    commands: list[Command]


def execute(command: Command, *, folder: str | None = None, timeout: float | None = None) -> str:
    """Away from the working directory, whose files must not stand in for the installer or configure it."""
    with tempfile.TemporaryDirectory() as empty:
        try:
            done = subprocess.run(
                command,
                cwd=folder or empty,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=timeout,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise DriftgateError(f"cannot run {command[0]}: {error}") from error
    if done.returncode:
        said = (done.stderr.strip() or done.stdout).splitlines()[-_LINES_SHOWN:]
        raise DriftgateError("\n  ".join([f"`{shlex.join(command)}` failed:", *said]))
    return done.stdout


def find_upgrade(here: Installation, *, prerelease: bool) -> Upgrade | None:
    """None if this copy is the newest."""
    if (source := here.source) is None:
        raise DriftgateError(
            f"{here.installer} kept no record of where this copy came from, and a package of the same name "
            "elsewhere may not be Driftgate; install it again from its git URL or its folder"
        )
    if source.vcs != "git":
        address = source.at(source.ref)
        return Upgrade(f"what is now at {address}", None, here.install(address, same_version=True))
    listed = execute(["git", "ls-remote", "--", source.url], timeout=_LOOK_TIMEOUT_S).splitlines()
    # An annotated tag is listed twice, and the second is its commit.
    commits = {ref.removesuffix("^{}"): commit for commit, _, ref in (line.partition("\t") for line in listed)}
    releases = dict(_releases(commits))
    ref: str | None
    if (branch := f"refs/heads/{source.ref}") in commits:
        ref, commit = source.ref, commits[branch]
    elif releases:
        newer = [
            found for found in releases if found > Version(here.version) and (prerelease or not found.is_prerelease)
        ]
        if not newer:
            return None
        ref = releases[max(newer)]
        commit = commits[f"refs/tags/{ref}"]
    elif "HEAD" in commits:
        ref, commit = None, commits["HEAD"]
    else:
        raise DriftgateError(f"{source.url} has neither a release nor a default branch")
    commands = here.install(source.at(ref), same_version=ref not in releases.values())
    return None if commit == source.commit else Upgrade(f"{ref or 'HEAD'} ({commit[:10]})", commit, commands)


def _releases(refs: dict[str, str]) -> Iterator[tuple[Version, str]]:
    for tag in (ref.removeprefix("refs/tags/") for ref in refs if ref.startswith("refs/tags/")):
        with contextlib.suppress(InvalidVersion):
            yield Version(tag), tag


def apply_upgrade(here: Installation, upgrade: Upgrade, *, verify: bool) -> str:
    """The version that is installed afterwards."""
    backup = _Backup(here)
    try:
        for command in upgrade.commands:
            execute(command)
        if verify:
            _verify(upgrade, here.version)
    except (DriftgateError, KeyboardInterrupt) as error:
        try:
            backup.restore()
        except (DriftgateError, OSError) as second:
            advice = f"going back failed too: {second}\nThe old files are in {backup.folder}"
            raise DriftgateError(f"{error}\n{advice}") from error
        backup.discard()
        if isinstance(error, KeyboardInterrupt):
            raise
        raise DriftgateError(f"{error}\nDriftgate {here.version} was restored.") from error
    backup.discard()
    return installed()[NAME].version


def _verify(upgrade: Upgrade, old_version: str) -> None:
    new = installed().get(NAME)
    source = Source.of(new) if new else None
    if not new or not source or source.commit != (upgrade.commit or source.commit):
        raise DriftgateError(f"what was installed is not {upgrade.label}")
    if Version(new.version) < Version(old_version):
        raise DriftgateError(f"{upgrade.label} is version {new.version}, which is older")
    with tempfile.TemporaryDirectory() as folder:
        for words in (["init"], ["run", "--no-ci"]):
            execute([sys.executable, "-m", NAME, *words], folder=folder, timeout=_LOOK_TIMEOUT_S)


class _Backup:
    """Our own files are copied, since their source may have moved on. Other packages are noted by version."""

    def __init__(self, here: Installation) -> None:
        self._here = here
        self._others = {name: requirement(each) for name, each in installed().items() if name != NAME}
        files = {Path(os.path.normpath(str(file.locate()))) for file in here.distribution.files or ()}
        self.folder = Path(tempfile.mkdtemp(prefix="driftgate-backup-"))
        self._copies = {
            file: self.folder / file.relative_to(file.anchor)
            for file in (*files, UV_RECEIPT, PIPX_RECEIPT)
            if file.is_file()
        }
        for file, copy in self._copies.items():
            _copy(file, copy)

    def restore(self) -> None:
        # An installer that could not write here has changed nothing, and neither could we.
        if os.access(PACKAGE.parent, os.W_OK) or not PACKAGE.parent.exists():
            for folder in (PACKAGE, *PACKAGE.parent.glob(f"{NAME}-*.dist-info")):
                shutil.rmtree(folder, ignore_errors=True)
            for file, copy in self._copies.items():
                _copy(copy, file)
        now = {requirement(each) for each in installed().values()}
        if moved := [old for old in self._others.values() if old not in now]:
            execute(self._here.pip("install", "--no-deps", *moved))

    def discard(self) -> None:
        shutil.rmtree(self.folder)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    # uv links files to its cache, which writing through the link would spoil.
    target.unlink(missing_ok=True)
    shutil.copy2(source, target)
