"""Commands about Driftgate itself."""

import shlex
import sys
from pathlib import Path

import click

from driftgate.cli import console, options
from driftgate.errors import DriftgateError


@click.command()
@click.option("--dir", "-d", "folder", type=options.FILE, help="A new folder for it. Default: a temporary one.")
def demo(folder: Path | None) -> None:
    """See what one change to a small agent breaks. It runs offline."""
    from driftgate.project.demo import run_demo
    from driftgate.render.demo import demo_lines

    console.show_lines(demo_lines(run_demo(folder)))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands and options in a shell.

    For bash, put this in ~/.bashrc: eval "$(driftgate completion bash)"
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    root = click.get_current_context().find_root().command
    console.write([completer(root, {}, "driftgate", "_DRIFTGATE_COMPLETE").source().encode()])


_yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


def _agreed(yes: bool, question: str) -> bool:
    try:
        agreed = yes or click.confirm(question, err=True)
    except click.Abort:
        if sys.stdin.isatty():
            raise
        raise DriftgateError("nobody is there to agree; give --yes") from None
    if not agreed:
        console.say("Nothing was changed.")
    return agreed


def _announce(headline: str, commands: list[list[str]]) -> None:
    from driftgate.redaction import Redactor
    from driftgate.render.ansi import literal

    # This also loads all that later messages need, while its files are still there.
    console.show_lines(literal(Redactor().text(line)) for line in (headline, *(f"  {shlex.join(c)}" for c in commands)))


@click.command()
@_yes
@click.option("--prerelease", is_flag=True, help="Consider pre-releases too.")
@click.option("--no-verify", is_flag=True, help="Keep the new version without trying it.")
@click.option("--dry-run", is_flag=True, help="Only say what would be installed.")
def upgrade(yes: bool, prerelease: bool, no_verify: bool, dry_run: bool) -> int:
    """Install the newest release from where this copy came.

    The new version is tried, and the old one is restored if it does not work. Exits 1 on any failure.
    """
    from driftgate.project.installation import Installation
    from driftgate.project.upgrading import apply_upgrade, find_upgrade

    try:
        here = Installation()
        if (found := find_upgrade(here, prerelease=prerelease)) is None:
            console.show_lines([f"Driftgate {here.version} is up to date."])
            return 0
        _announce(f"Driftgate {here.version} can be replaced by {found.label}, with:", found.commands)
        if not dry_run and _agreed(yes, "Upgrade?"):
            version = apply_upgrade(here, found, verify=not no_verify)
            console.show_lines([f"Driftgate {version} is installed{'' if no_verify else ', and works'}."])
    except DriftgateError as error:
        return console.fail(str(error), 1)
    return 0


@click.command()
@_yes
def uninstall(yes: bool) -> int:
    """Remove Driftgate. Your projects and their runs stay."""
    from driftgate.project.installation import Installation
    from driftgate.project.upgrading import execute

    try:
        here = Installation()
        _announce(f"Driftgate {here.version} will be removed, with:", [command := here.uninstall()])
        if _agreed(yes, "Uninstall?"):
            execute(command)
            console.show_lines(["Driftgate was removed. Your projects and their runs were not touched."])
    except DriftgateError as error:
        return console.fail(str(error), 1)
    return 0


COMMANDS: tuple[click.Command, ...] = (demo, completion, upgrade, uninstall)
