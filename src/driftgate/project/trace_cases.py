"""`scaffold --from-traces`: a contract whose cases are what users really asked."""

from pathlib import Path
from typing import Any

import msgspec

from driftgate.errors import DriftgateError
from driftgate.project.config import Project
from driftgate.project.scaffolding import as_file
from driftgate.workspace.base import Client
from driftgate.workspace.cases import CasesFromTraces, MarkTestCases, cases_from_traces, mark_test_cases
from driftgate.workspace.manifest_files import read_manifest_file


class TraceScaffold:
    def __init__(
        self, client: Client, project: Project, which: str, agent_name: str | None, candidate: Path | None, **more: Any
    ) -> None:
        self._client, self._project = client, project
        listed = project.settings.agents
        if not (agent := agent_name or (next(iter(listed)) if len(listed) == 1 else None)):
            raise DriftgateError("name the agent whose traces to take, with --agent-name")
        fields = {"agent_name": agent, "which": which} | {
            key: value for key, value in more.items() if value is not None
        }
        if which == "affected":
            if not (file := candidate or (project.root / listed[agent] if agent in listed else None)):
                raise DriftgateError("`affected` needs the changed manifest: --candidate FILE")
            fields["candidate"] = read_manifest_file(file, agent)
        elif candidate:
            raise DriftgateError("--candidate is for `--from-traces affected`")
        self.found = client.call(cases_from_traces, msgspec.convert(fields, CasesFromTraces))
        if not self.found.cases:
            kind = "" if which == "all" else f" {which}"
            raise DriftgateError(f"'{agent}' has no{kind} trace with a whole input to make a case of")

    def contract(self, name: str) -> tuple[str, Path]:
        """A case with no `expected` is refused until it is given one, so it cannot pass unchecked."""
        return as_file({"name": name, "evaluators": ["factuality"], "cases": self.found.cases}, self._project)

    def keep_out_of_datasets(self) -> list[str]:
        """Call it once the cases are saved. Returns what the user should know."""
        self._client.call(mark_test_cases, MarkTestCases(self.found.trace_ids))
        notes = [f"{len(self.found.trace_ids)} traces now stay out of datasets"]
        if unanswered := sum("expected" not in case for case in self.found.cases):
            notes.append(f"write `expected` for each case from a failed or cut answer: {unanswered}")
        for what, counts in (("left out", self.found.left_out), ("masked", self.found.masked)):
            if counts:
                notes.append(f"{what}: " + ", ".join(f"{n} {kind.replace('_', ' ')}" for kind, n in counts.items()))
        return notes
