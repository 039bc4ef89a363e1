"""Any document, in any format."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import msgspec

from driftgate.files.json_stream import json_chunks

if TYPE_CHECKING:
    from driftgate.agents.reports import FailOn
    from driftgate.render.outline.model import Outline

# Each kind's renderer loads on use, as the kind itself does.
_RENDERERS = {
    "RunRecord": "driftgate.render.run:run_lines",
    "ProjectRun": "driftgate.render.run:project_lines",
    "Diff": "driftgate.render.diff:diff_lines",
    "CheckReport": "driftgate.render.production:check_lines",
    "SideBySide": "driftgate.render.comparisons:side_by_side_lines",
    "Agreement": "driftgate.render.comparisons:agreement_lines",
    "Replay": "driftgate.render.properties:replay_lines",
    "RegressionReport": "driftgate.render.agent_checks:regression_lines",
    "CompatReport": "driftgate.render.agent_checks:compat_lines",
}


def terminal_lines(document: Any, verbose: bool = False, fail_on: "FailOn" = "high") -> Iterator[str]:
    kind = type(document).__name__
    render = resolve_name(_RENDERERS[kind])
    yield from render(document, verbose, fail_on) if kind == "RegressionReport" else render(document, verbose)


@dataclass
class Rendering:
    """`as_json` gives what stands for the document in JSON, if that is not the document itself."""

    document: Any
    verbose: bool = False
    fail_on_warn: bool = False
    fail_on: "FailOn" = "high"
    as_json: Callable[[], Any] | None = None

    @cached_property
    def outline(self) -> "Outline":
        from driftgate.render.outline import outline

        return outline(self.document, fail_on_warn=self.fail_on_warn, fail_on=self.fail_on)

    def terminal_lines(self) -> Iterator[str]:
        return terminal_lines(self.document, self.verbose, self.fail_on)

    def chunks(self, name: str) -> Iterable[bytes]:
        """In any format but the terminal's."""
        if name == "json":
            return json_chunks(self.as_json() if self.as_json else self.document)
        return [self._text(name).encode(errors="backslashreplace")]

    def step_summary(self) -> bytes:
        """Never verbose, since GitHub drops a summary that is too long."""
        from driftgate.render.markdown import markdown

        return markdown(self.outline).encode(errors="backslashreplace")

    def _text(self, name: str) -> str:
        from driftgate.render import github, junit, markdown

        if name == "html":
            from driftgate.render.html import html_report

            document = self.document
            if self.fail_on_warn and document.status == "warn":
                notices = [*document.notices, "Warnings fail under --fail-on-warn."]
                document = msgspec.structs.replace(document, status="fail", exit_code=1, notices=notices)
            return html_report(document, self.verbose, self.fail_on)
        if name == "github":
            return "".join(f"{line}\n" for line in github.annotations(self.outline, _in_repository))
        return {"markdown": markdown.markdown, "junit": junit.junit}[name](self.outline, self.verbose)


def _in_repository(file: str) -> str | None:
    path = Path(os.path.realpath(file))
    root = Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve()
    return path.relative_to(root).as_posix() if path.is_relative_to(root) and os.path.isfile(path) else None  # noqa: PTH113
