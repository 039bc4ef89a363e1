"""One view of any document, from which Markdown, JUnit, GitHub's annotations and pytest's tests are all made."""

from typing import Any

from driftgate.agents.reports import FailOn, RegressionReport
from driftgate.render.outline import agents, evidence, runs
from driftgate.render.outline.model import RED, WORST_FIRST, Item, Outline, Section

_OUTLINES: dict[str, Any] = {
    "RunRecord": runs.run_section,
    "ProjectRun": runs.project_outline,
    "SideBySide": runs.side_by_side_outline,
    "Diff": evidence.diff_section,
    "CheckReport": evidence.check_section,
    "Agreement": evidence.agreement_section,
    "Replay": evidence.replay_section,
    "CompatReport": agents.compat_section,
}


def outline(document: Any, *, fail_on_warn: bool = False, fail_on: FailOn = "high") -> Outline:
    """A section holds a red item exactly if it is red itself, so that no format can disagree with the exit code."""
    if isinstance(document, RegressionReport):
        found = agents.regression_section(document, fail_on)
    else:
        found = _OUTLINES[type(document).__name__](document)
    whole = Outline(found.status, found.summary, [found]) if isinstance(found, Section) else found
    if fail_on_warn and whole.status == "warn":
        whole.status, whole.summary = "fail", "warnings fail under --fail-on-warn"
        for section in whole.sections:
            if section.status == "warn":
                section.status = "fail"
                section.items.append(Item("verdict", "", "fail", [whole.summary]))
    if whole.status in RED and not any(section.status in RED for section in whole.sections):
        whole.sections.append(Section("driftgate", whole.status, whole.summary))
    for section in whole.sections:
        if section.status in RED and not any(item.status in RED for item in section.items):
            section.items.append(Item("verdict", "", section.status, [section.summary]))
    whole.sections.sort(key=lambda section: WORST_FIRST.index(section.status))
    return whole
