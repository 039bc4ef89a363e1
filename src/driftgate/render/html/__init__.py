"""Reports as HTML. The dashboard's pages are made of the same templates."""

from functools import cache
from typing import Any

from driftgate.render.html.pages import Pages

_TEMPLATES = {
    "RunRecord": "run",
    "ProjectRun": "project",
    "Diff": "diff",
    "CheckReport": "check",
    "SideBySide": "side_by_side",
    "Agreement": "agreement",
    "Replay": "replay",
    "RegressionReport": "regression_check",
    "CompatReport": "compat_check",
}
# How many entries of a list a report holds, unless it is verbose.
MAX_LISTED = 200
_pages = cache(Pages)


def html_report(document: Any, verbose: bool = False, fail_on: str = "high") -> str:
    """One file that needs no other. `fail_on` decides the verdict of a regression check."""
    template = f"reports/{_TEMPLATES[type(document).__name__]}.html"
    limit = None if verbose else MAX_LISTED
    return _pages().render(template, document=document, limit=limit, fail_on=fail_on)
