"""Any document, in any format."""

import importlib
from collections.abc import Iterable, Iterator
from typing import Any

from driftgate.files.json_stream import json_chunks
from driftgate.runs.record import Verdicted

# Each kind's renderer loads on use, as the kind itself does.
_RENDERERS = {
    "RunRecord": ("run", "run_lines"),
    "ProjectRun": ("run", "project_lines"),
    "Diff": ("diff", "diff_lines"),
    "CheckReport": ("production", "check_lines"),
    "SideBySide": ("comparisons", "side_by_side_lines"),
    "Agreement": ("comparisons", "agreement_lines"),
    "Replay": ("properties", "replay_lines"),
}


def terminal_lines(document: Verdicted, verbose: bool = False) -> Iterator[str]:
    module, name = _RENDERERS[type(document).__name__]
    yield from getattr(importlib.import_module(f"driftgate.render.{module}"), name)(document, verbose)


def formatted(document: Any, name: str, verbose: bool) -> Iterable[bytes]:
    """In any format but the terminal's."""
    if name == "json":
        return json_chunks(document)
    from driftgate.render.markdown import markdown

    return [markdown(document, verbose).encode()]
