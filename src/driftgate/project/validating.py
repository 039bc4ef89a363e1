"""`validate`: contracts, their backends and their cases, checked without running any of them."""

import msgspec

from driftgate.contracts.contract import DEFAULT_BACKEND, ContractSource
from driftgate.contracts.datasets import DatasetSource
from driftgate.contracts.settings import Block, Reader
from driftgate.errors import InvalidInput
from driftgate.project.config import Project
from driftgate.project.job import Loader, load_environment


class Validation(msgspec.Struct):
    """What a valid contract holds."""

    path: str | None
    name: str
    type: str
    labels: list[str]
    backends: dict[str, str]
    dataset: str | None
    n_cases: int | None
    n_labeled: int | None
    evaluators: list[str]
    judges: list[str]
    requirements: dict[str, float]
    warnings: dict[str, float]
    properties: list[str]
    hash: str
    notices: list[str]


def validate(
    source: ContractSource,
    *,
    dataset: DatasetSource | None = None,
    project: Project | None = None,
    credentials: bool = False,
) -> Validation:
    """Check a contract, all of its backends and its cases. No code is run, and no credential is read unless asked."""
    loader = Loader(source, dataset, project)
    contract, terms, reader = loader.contract, loader.contract.terms, loader.reader
    blocks: dict[str, Block | None] = dict(contract.backends) or {DEFAULT_BACKEND: None}
    backends = {name: loader.backend(block) for name, block in blocks.items()}
    if "paraphrase" in terms.properties.enabled():
        from driftgate.project.paraphrasing import build_paraphraser

        build_paraphraser(contract, loader.setting, 0, reader)
    if not (loader.dataset or terms.decision or reader.problems):
        reader.refuse(contract.root, "missing; name a cases file, or list the cases under `cases`", "dataset")
    reader.finish()
    cases = loader.dataset.cases if loader.dataset else None
    if contract.origin and (gaps := sum(case.output is None for case in cases or ())):
        reader.notices.append(f"{gaps} cases have no actual_output; `run --generate` asks a model for them.")
    judge = loader.checklist.judge.settings
    if credentials:
        import asyncio

        from driftgate.project.credentials import unusable

        load_environment(contract, loader.project, afresh=True)
        needed = judge if loader.checklist.judge_uses or contract.origin else None
        reader.notices += asyncio.run(unusable(backends.get(DEFAULT_BACKEND), needed))
    return Validation(
        path=str(contract.path) if contract.path else None,
        name=contract.name,
        type=terms.kind,
        labels=terms.decision.all_labels if terms.decision else [],
        backends={name: backend.settings.provider for name, backend in backends.items() if backend},
        dataset=str(loader.dataset.path) if loader.dataset and loader.dataset.path else None,
        n_cases=None if cases is None else len(cases),
        n_labeled=None if cases is None else sum(case.expected is not None for case in cases),
        evaluators=loader.checklist.names,
        judges=[f"{member.provider}/{member.model}" for member in judge.members] if judge else [],
        requirements=terms.requirements.limits(),
        warnings=terms.warnings.limits(),
        properties=list(terms.properties.enabled()),
        hash=contract.digest,
        notices=list(dict.fromkeys(reader.notices)),
    )


def validate_project(project: Project, *, credentials: bool = False) -> list[Validation]:
    valid, reader = [], Reader()
    for path in project.contracts:
        with reader.collecting():
            valid.append(validate(path, project=project, credentials=credentials))
    for name, path in project.agents.items():
        from driftgate.workspace.manifest_files import read_manifest_file

        with reader.collecting():
            read_manifest_file(path, name)
    if reader.problems:
        raise InvalidInput(reader.problems)
    return valid
