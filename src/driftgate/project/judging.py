"""Which checks each case gets, and the files and functions that those checks need."""

from pathlib import Path
from typing import Any

from driftgate.contracts.cases import Case
from driftgate.contracts.contract import Contract
from driftgate.contracts.datasets import Dataset
from driftgate.contracts.settings import Reader
from driftgate.errors import DriftgateError, InvalidInput
from driftgate.evaluators.base import Check, UserFunction
from driftgate.evaluators.registry import Listed, read_evaluators
from driftgate.files.documents import Document
from driftgate.files.json_text import encode, plain
from driftgate.files.text import read_text


class Checklist:
    """Reading it starts no user code; `load_code` does."""

    def __init__(self, contract: Contract, dataset: Dataset | None, folders: list[Path], reader: Reader) -> None:
        self._folders = folders
        self._listed: list[Listed] = []
        self._checks: dict[int, Check] = {}
        self._shared: list[Listed] = []
        # By the encoded `evaluators` of a case.
        self._own: dict[bytes, list[Listed]] = {}
        if contract.terms.decision:
            return
        problems_before = len(reader.problems)
        shared = self._shared = read_evaluators(contract.terms.evaluators, reader) if contract.terms.evaluators else []
        self._listed += shared
        if dataset:
            self._assign(
                dataset, shared, reader, complete=len(reader.problems) == problems_before and not contract.unread
            )
        self._bind(reader, code=False)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(listed.name for listed in self._listed))

    def _assign(self, dataset: Dataset, shared: list[Listed], reader: Reader, *, complete: bool) -> None:
        known, unused = self._own, 0
        for case in dataset.cases:
            problems_before, checks = len(reader.problems), shared
            if case.evaluators is not None:
                if (key := encode(case.evaluators)) not in known or not known[key]:
                    known[key] = read_evaluators(dataset.place_of(case).inner(case.evaluators, "evaluators"), reader)
                    self._listed += known[key]
                checks = shared + known[key]
            if not checks and complete and len(reader.problems) == problems_before:
                reader.refuse(dataset.place_of(case), "nothing checks this case; give it or the contract `evaluators`")
            needing = next((listed for listed in checks if listed.settings.needs_expected), None)
            if needing and case.expected is None:
                reader.refuse(
                    dataset.place_of(case), f"missing; '{needing.name}' compares the answer with it", "expected"
                )
            elif not needing and case.expected is not None:
                unused += not any(listed.settings.runs_code for listed in checks)
        if unused:
            reader.notices.append(f"No evaluator looks at the `expected` of {unused} of the cases. `equals` would.")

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

    def checks_for(self, case: Case) -> list[tuple[str, Check]]:
        own = [] if case.evaluators is None else self._own[encode(case.evaluators)]
        return [(listed.name, self._checks[id(listed)]) for listed in self._shared + own]

    def document(self, path: str) -> Any:
        document = Document.parse(read_text(self._folders[0] / path))
        if document.faults:
            raise InvalidInput(document.faults)
        return plain(document.value)

    def function(self, name: str) -> UserFunction:
        from driftgate.backends import user_code

        return user_code.UserFunction(user_code.import_function(name, self._folders))
