"""docs/cli.md is the real help. `make docs` runs this file, which writes it afresh."""

from pathlib import Path

import click

from driftgate.cli import driftgate

PAGE = Path(__file__).parent.parent / "docs/cli.md"
HEAD = "# Commands\n\nThe `--help` of every command. `make docs` writes this page.\n"
WIDTH = 110


def sections(command, name, parent=None):
    context = command.context_class(command, parent, name, terminal_width=WIDTH, **command.context_settings)
    level = "###" if parent and parent.parent else "##"
    yield f"\n{level} {context.command_path}\n\n```text\n{context.get_help()}\n```\n"
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        if not command.commands[name].hidden:
            yield from sections(command.commands[name], name, context)


def page():
    return HEAD + "".join(sections(driftgate, "driftgate"))


def test_the_page_has_not_drifted():
    assert PAGE.read_text("utf-8") == page(), "run `make docs`"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
