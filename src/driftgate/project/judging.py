"""Which checks each case gets, and the files, functions and judge that those checks need."""

from operator import attrgetter
from pathlib import Path
from typing import Any

from driftgate.contracts.cases import Case
from driftgate.contracts.contract import Contract
from driftgate.contracts.datasets import Dataset
from driftgate.contracts.judges import read_judge
from driftgate.contracts.settings import Block, Reader
from driftgate.engine.bench import Bench
from driftgate.errors import DriftgateError, suggest
from driftgate.evaluators.base import Check, Grade, JudgeUse, Subject, UserFunction
from driftgate.evaluators.registry import Listed, read_evaluators
from driftgate.files.documents import read_data
from driftgate.files.json_text import encode


def _no_expected(subject: Subject) -> Grade:
    return Grade(True, "this turn has no `expected`", skipped=True)


class Checklist:
    """Reading it starts no user code; `load_code` does."""

    def __init__(
        self, contract: Contract, dataset: Dataset | None, judge: Block | None, folders: list[Path], reader: Reader
    ) -> None:
        self.judge = Bench(None)
        self._folders = folders
        self._checks: dict[int, Check] = {}
        self._shared: list[Listed] = []
        # By the encoded `evaluators` of a case or a turn.
        self._own: dict[bytes, list[Listed]] = {}
        if contract.terms.decision:
            return
        problems_before = len(reader.problems)
        self.judge = Bench(read_judge(judge, reader) if judge else None)
        if contract.terms.evaluators:
            self._shared = read_evaluators(contract.terms.evaluators, reader)
        if dataset:
            self._assign(dataset, reader, complete=len(reader.problems) == problems_before and not contract.unread)
        self._bind(reader, code=False)
        self._check_judge(judge, reader)
        blocks = ("requirements", "warnings", "regression", "regression.warnings")
        if dataset and not reader.problems:
            for block in blocks:
                for name in attrgetter(block)(contract.terms).per_evaluator.keys() - self.names:
                    reader.refuse(
                        contract.root,
                        f"no such evaluator; {suggest(name, self.names)}",
                        f"{block}.per_evaluator.{name}",
                    )

    @property
    def _listed(self) -> list[Listed]:
        return self._shared + [listed for own in self._own.values() for listed in own]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(listed.name for listed in self._listed))

    @property
    def judge_uses(self) -> set[JudgeUse]:
        return {listed.settings.judge_use for listed in self._listed} - {"never"} if self.judge.settings else set()

    @property
    def runs_code(self) -> bool:
        return any(listed.settings.runs_code for listed in self._listed)

    def _check_judge(self, block: Block | None, reader: Reader) -> None:
        settings = self.judge.settings
        if (block is None or settings) and not (settings and settings.is_chat):
            needed = (
                "a chat model as judge"
                if settings
                else "a judge; give the contract or the project `judge: {provider: ..., model: ...}`"
            )
            for listed in self._listed:
                if listed.settings.needs_chat_judge:
                    reader.refuse(listed.block, f"needs {needed}")

    def _assign(self, dataset: Dataset, reader: Reader, *, complete: bool) -> None:
        unused = 0
        for case in dataset.cases:
            problems_before = len(reader.problems)
            place = dataset.place_of(case)
            common = self._shared + self._read_own(case.evaluators, place, reader)
            applying = []
            for index, turn in enumerate(case.turns or ()):
                own = self._read_own(turn.evaluators, place.inner(None, "turns", index), reader)
                self._require_expected(own, turn.expected, place.inner(None, "turns", index), reader)
                applying += [
                    listed for listed in common + own if turn.expected is not None or not listed.settings.needs_expected
                ]
            if not case.turns:
                self._require_expected(applying := common, case.expected, place, reader)
            if not applying and complete and len(reader.problems) == problems_before:
                reader.refuse(place, "nothing checks this case; give it or the contract `evaluators`")
            unused += case.expected is not None and not any(listed.settings.reads_expected for listed in applying)
        if unused:
            reader.notices.append(f"No evaluator looks at the `expected` of {unused} of the cases. `equals` would.")

    def _read_own(self, written: Any, place: Block, reader: Reader) -> list[Listed]:
        if written is None:
            return []
        if not self._own.get(key := encode(written)):
            self._own[key] = read_evaluators(place.inner(written, "evaluators"), reader)
        return self._own[key]

    @staticmethod
    def _require_expected(checks: list[Listed], expected: Any, place: Block, reader: Reader) -> None:
        if expected is None and (
            needing := next((listed for listed in checks if listed.settings.needs_expected), None)
        ):
            reader.refuse(place, f"missing; '{needing.name}' compares the answer with it", "expected")

    def _bind(self, reader: Reader, *, code: bool) -> None:
        for listed in self._listed:
            if listed.settings.runs_code == code:
                try:
                    self._checks[id(listed)] = listed.settings.bind(self)
                except DriftgateError as error:
                    reader.refuse(listed.block, str(error))

    def load_code(self) -> None:
        reader = Reader()
        self._bind(reader, code=True)
        reader.finish()

    def checks_for(self, case: Case, turn_evaluators: Any = None) -> list[tuple[str, Check]]:
        own = [
            listed
            for written in (case.evaluators, turn_evaluators)
            if written is not None
            for listed in self._own[encode(written)]
        ]
        return [
            (
                listed.name,
                _no_expected if case.expected is None and listed.settings.needs_expected else self._checks[id(listed)],
            )
            for listed in self._shared + own
        ]

    def document(self, path: str) -> Any:
        return read_data(self._folders[0] / path)

    def function(self, name: str) -> UserFunction:
        from driftgate.backends import user_code

        return user_code.UserFunction(user_code.import_function(name, self._folders))
