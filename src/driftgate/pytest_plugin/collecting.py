"""A project as pytest's nodes. Collecting asks nothing; the first of these tests to run makes the whole run."""

import contextlib
import os
import tempfile
from collections.abc import Generator, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import pytest

from driftgate.errors import DriftgateError
from driftgate.project.config import load_project
from driftgate.project.job import load_job
from driftgate.project.options import Options
from driftgate.project.planning import planned_checks
from driftgate.project.provenance import in_ci
from driftgate.pytest_plugin import results
from driftgate.pytest_plugin.results import VERDICT, Results
from driftgate.render.ansi import literal, literal_lines
from driftgate.render.outline.model import RED, Item, gate_items

_SHARED = "driftgate_results"


class Plugin:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._folder = config, config.invocation_params.dir
        if not (start := Path(config.getoption("driftgate_config") or "")).exists():
            raise pytest.UsageError(f"--driftgate-config: {start} does not exist")
        try:
            self.project = project = load_project(start)
        except DriftgateError as error:
            raise pytest.UsageError(literal_lines(str(error))) from error
        ci = in_ci(project)
        self.options = Options(
            ci=ci,
            trigger="ci" if ci else "cli",
            baseline=not config.getoption("driftgate_no_baseline"),
            mode="all" if config.getoption("driftgate_all") else "test",
        )
        self._units = {str(path): self._absolute(path) for path in project.contracts}
        self._units |= {results.agent_key(name): self._absolute(path) for name, path in project.agents.items()}
        self._selected: set[str] = set()

    def _absolute(self, path: Path | str) -> Path:
        return Path(os.path.normpath(self._folder / path))

    def in_folder(self) -> contextlib.AbstractContextManager[None]:
        """The project's paths may be relative, and other tests may change the working directory."""
        return contextlib.chdir(self._folder)

    @cached_property
    def _named(self) -> set[Path]:
        """The project's files that the command line names. If there are any, only those are collected."""
        return {self._absolute(argument.partition("::")[0]) for argument in self._config.args} & {*self._units.values()}

    def _collectors(self, parent: pytest.Collector, wanted: Path | None) -> list["Unit"]:
        root = self._config.rootpath
        ids = {unit: os.path.relpath(path, root) for unit, path in self._units.items() if wanted in (None, path)}
        # `--lf` looks for a file at the root joined with its id, also if that leads out of the root.
        return [
            Unit.from_parent(parent, path=wanted or root / name, nodeid=name, plugin=self, key=unit)
            for unit, name in ids.items()
        ]

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> "Unit | None":
        return self._collectors(parent, file_path)[0] if file_path in self._named else None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session) and not self._named:
            report.result += self._collectors(collector, None)
        return report

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._selected = {item.unit.key for item in session.items if isinstance(item, Test)}

    @cached_property
    def _shared_file(self) -> str:
        self._config.add_cleanup((folder := tempfile.TemporaryDirectory(prefix="driftgate-")).cleanup)
        return str(Path(folder.name, "results.json"))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_SHARED] = self._shared_file

    @cached_property
    def results(self) -> Results:
        shared = getattr(self._config, "workerinput", {}).get(_SHARED)
        return results.once(Path(shared), self._run) if shared else self._run()

    def _run(self) -> Results:
        """Only the contracts and agents of which a test is selected."""
        contracts = [path for path in self.project.contracts if str(path) in self._selected]
        agents = {name: path for name, path in self.project.agents.items() if results.agent_key(name) in self._selected}
        with self.in_folder():
            return results.run(msgspec.structs.replace(self.project, contracts=contracts, agents=agents), self.options)


class Unit(pytest.File):
    """A contract, or an agent's manifest."""

    def __init__(self, *, plugin: Plugin, key: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.plugin, self.key = plugin, key
        self.add_marker("driftgate")

    def collect(self) -> Iterator["Test"]:
        for title in (*self._planned(), VERDICT):
            # `--lf` compares with ids that it parses from text, so these are given as text too.
            name = literal(title)
            yield Test.from_parent(self, name=name, nodeid=f"{self.nodeid}::{name}", title=title, unit=self)

    def _planned(self) -> list[str]:
        project, options = self.plugin.project, self.plugin.options
        if Path(self.key) not in project.contracts:
            return []
        try:
            with self.plugin.in_folder():
                job = load_job(Path(self.key), project=project)
                checks = planned_checks(job, baseline=options.baseline, properties=options.mode == "all")
        except DriftgateError:
            # The run meets it again, and the verdict's test reports it.
            return []
        cases = (Item("case", case.id, "skip") for case in job.dataset.cases)
        return list(dict.fromkeys(item.title for item in (*cases, *gate_items(checks))))


class Test(pytest.Item):
    def __init__(self, *, title: str, unit: Unit, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.title, self.unit = title, unit

    def runtest(self) -> None:
        status, text = self.unit.plugin.results.of(self.unit.key, self.title)
        if status in RED:
            pytest.fail(text, pytrace=False)
        if status != "pass":
            (pytest.xfail if status == "warn" else pytest.skip)(text.partition("\n")[0].removeprefix("why: "))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
