"""A contract: what must stay true of one AI feature."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from driftgate.contracts import gates
from driftgate.contracts.decisions import Decision, Policy
from driftgate.contracts.properties import Fuzz, Properties
from driftgate.contracts.regtrace.config import CONFIG_FILES, Regtrace, read_config
from driftgate.contracts.regtrace.golden_sets import Origin, golden_terms, is_golden_set
from driftgate.contracts.rows import split_sheet
from driftgate.contracts.settings import Block, Faults, Name, Probability, Reader, Settings, Text
from driftgate.errors import DriftgateError, suggest
from driftgate.files.documents import Document
from driftgate.files.json_text import encode, plain, plain_exactly
from driftgate.files.search import find_upward
from driftgate.files.text import digest_of, read_text

MAX_CONTRACT_BYTES = 50_000_000
MAX_CONCURRENCY = 256
MAX_REPEATS = 100
DEFAULT_BACKEND = "default"

Kind = Literal["choice", "noul", "score", "text"]
ContractSource = str | os.PathLike[str] | Mapping[str, Any]


class EvaluationSettings(Settings, frozen=True):
    confidence_threshold: Probability | None = None
    calibration_bins: Annotated[int, Meta(ge=1, le=1000)] = 10
    probability_tolerance: Annotated[float, Meta(gt=0, le=0.1)] = 0.001
    max_concurrency: Annotated[int, Meta(ge=1, le=MAX_CONCURRENCY)] = 4
    repeats: Annotated[int, Meta(ge=1, le=MAX_REPEATS)] = 1
    gate_on: Literal["estimate", "bound"] = "estimate"


class Terms(Settings, frozen=True):
    """What a contract file says."""

    schema_url: str | None = msgspec.field(default=None, name="$schema")
    schema_version: Literal["0.1"] = "0.1"
    name: Name | None = None
    description: str | None = None
    decision: Decision | None = None
    backend: Block | None = None
    backends: dict[Name, Block] = {}
    dataset: Text | None = None
    cases: Block | None = None
    evaluators: Block | None = None
    judge: Block | None = None
    evaluation: EvaluationSettings = EvaluationSettings()
    requirements: gates.Gates = gates.Gates()
    warnings: gates.Gates = gates.Gates()
    properties: Properties = Properties()
    fuzz: Fuzz = Fuzz()
    regression: gates.Regression = gates.Regression()
    production: gates.Production = gates.Production()
    policy: Policy | None = None

    @property
    def kind(self) -> Kind:
        return self.decision.type if self.decision else "text"

    def faults(self) -> Faults:
        if self.dataset and self.cases:
            yield "cases", "give the cases here or in `dataset`, not both"
        if DEFAULT_BACKEND in self.backends:
            yield "backends.default", "'default' is the name of `backend`; choose another"
        for key in ("evaluators", "judge"):
            if self.decision and getattr(self, key):
                yield key, f"a decision is judged by its label; remove `{key}` or `decision`"
        if self.decision and self.name not in (None, self.decision.name):
            yield "name", f"differs from decision.name ('{self.decision.name}'); keep one"
        yield from self._gate_faults()
        for name, settings in self.properties.enabled().items():
            if self.kind not in settings.kinds:
                yield f"properties.{name}", f"applies to {' and '.join(settings.kinds)} decisions, not to {self.kind}"
            elif settings.tolerances() and (lack := self._lacks_probabilities()):
                yield f"properties.{name}", f"a tolerance {lack}; use max_flip_rate"
        if self.decision and (label_format := self.properties.label_format):
            for label in label_format.aliases.keys() - self.decision.all_labels:
                yield (
                    f"properties.label_format.aliases.{label}",
                    f"no label; {suggest(label, self.decision.all_labels)}",
                )
        if self.policy and (lack := self._lacks_probabilities()):
            yield "policy", lack
        names = [DEFAULT_BACKEND, *self.backends]
        for index, route in enumerate(self.policy.routes if self.policy else []):
            if route.backend and route.backend not in names:
                yield f"policy.routes.{index}.backend", f"no such backend; {suggest(route.backend, names)}"

    def _lacks_probabilities(self) -> str | None:
        if self.decision is None:
            return "needs a `decision` block"
        return (
            "needs probabilities, and this decision answers with a label" if self.decision.answers == "label" else None
        )

    def _gate_faults(self) -> Faults:
        no_threshold = self.evaluation.confidence_threshold is None
        blocks: dict[str, gates.Limits | None] = {
            "regression": self.regression,
            "regression.warnings": self.regression.warnings,
        }
        for block, limits in (("requirements", self.requirements), ("warnings", self.warnings)):
            blocks |= {block: limits, f"{block}.per_segment": limits.per_segment}
            labels = self.decision.all_labels if self.decision else []
            for label in limits.per_label.keys() - {*labels, *([gates.EVERY_LABEL] if labels else [])}:
                yield (
                    f"{block}.per_label.{label}",
                    f"no label; {suggest(label, labels)}" if labels else "needs a `decision` block",
                )
        for block, found in blocks.items():
            if self.decision and getattr(found, "per_evaluator", None):
                yield f"{block}.per_evaluator", "a decision has no evaluators"
            if found:
                for key in found.limits():
                    if key in gates.DECISION_GATES and not self.decision:
                        yield (
                            f"{block}.{key}",
                            "needs a `decision` block; text answers have min_pass_rate and min_score",
                        )
                    elif key in gates.TEXT_GATES and self.decision:
                        yield f"{block}.{key}", "is for text answers; a decision has min_accuracy"
                    elif key in gates.PROBABILITY_GATES and (lack := self._lacks_probabilities()):
                        yield f"{block}.{key}", lack
                    elif key in gates.SELECTIVE_GATES and no_threshold:
                        yield f"{block}.{key}", "needs evaluation.confidence_threshold"
                    elif key == "max_ordinal_mae" and self.kind != "score":
                        yield f"{block}.{key}", "needs a decision of type 'score'"
        for block in ("requirements", "warnings", "segment_requirements", "segment_warnings"):
            if no_threshold and getattr(self.production, block).min_threshold_coverage is not None:
                yield f"production.{block}.min_threshold_coverage", "needs evaluation.confidence_threshold"


class Contract(msgspec.Struct, frozen=True):
    """A contract's terms and where they came from. `unread` names the blocks that had problems."""

    terms: Terms
    root: Block
    path: Path | None
    unread: set[str]
    # Set for a Regtrace golden set.
    origin: Origin | None = None

    @property
    def name(self) -> str:
        named = self.terms.decision.name if self.terms.decision else self.terms.name
        return named or (self.path.stem if self.path else "contract")

    @property
    def folder(self) -> Path:
        return self.path.parent if self.path else Path()

    @property
    def named_files(self) -> list[Path]:
        """Its cases, prompts and schemas, and any other setting that looks like a file."""
        return [split_sheet(self.folder / name)[0] for name in _file_settings(self.root.value)]

    @property
    def digest(self) -> str:
        """The same for any formatting and key order."""
        terms = msgspec.to_builtins(self.terms, enc_hook=lambda block: digest_of(encode(block.value, sort_keys=True)))
        return digest_of(encode(terms, sort_keys=True))

    @property
    def evaluators_digest(self) -> str | None:
        if self.origin:
            metrics = self.origin.regtrace.config.metrics
            return digest_of(
                encode([metrics.enabled, metrics.default_threshold, metrics.factuality, metrics.format, metrics.tone])
            )
        return digest_of(encode(self.terms.evaluators.value, sort_keys=True)) if self.terms.evaluators else None

    @property
    def backends(self) -> dict[str, Block]:
        return ({DEFAULT_BACKEND: self.terms.backend} if self.terms.backend else {}) | self.terms.backends

    def backend_block(self, name: str | None) -> Block | None:
        """The named backend, or the default one. None means that the cases' recorded outputs are judged."""
        if name is None and (self.terms.backend or not self.backends or self.origin):
            return self.terms.backend
        if self.origin and not self.backends:
            raise DriftgateError("there is no model to ask; give regtrace.config.yaml a `generator`")
        if name not in self.backends:
            advice = suggest(name or "", self.backends) if self.backends else "the contract has none"
            raise DriftgateError(f"{self.root.document.name}: no backend named '{name or DEFAULT_BACKEND}'; {advice}")
        return self.backends[name]


def _file_settings(value: object) -> Iterator[str]:
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        if key in ("dataset", "file", "path", "json_schema", "manifest", "tool_args_valid") and isinstance(item, str):
            yield item
        elif key not in ("cases", "test_cases"):
            yield from _file_settings(item)


def read_contract(source: ContractSource, reader: Reader, regtrace: Regtrace | None = None) -> Contract:
    """As much of the contract as can be read. Its problems are left in `reader`."""
    path = None
    if isinstance(source, Mapping):
        # In a table of cases NaN is an empty cell, but a limit of NaN must not vanish.
        blocks = dict(source)
        cases = {"cases": blocks.pop("cases")} if "cases" in blocks else {}
        try:
            document = Document("contract", plain_exactly(blocks) | plain(cases))
        except TypeError as error:
            raise DriftgateError(f"contract: {error}") from error
    else:
        path = Path(source)
        file = read_text(path, MAX_CONTRACT_BYTES)
        document = Document.parse(file)
        reader.notices += file.notices
    root = reader.root_of(document)
    if regtrace or is_golden_set(root.value):
        if not regtrace and path and (config := find_upward(path.parent, CONFIG_FILES)):
            regtrace = read_config(config)
        regtrace = regtrace or Regtrace.defaults()
        fields, origin = golden_terms(root, regtrace, reader)
        evaluation = EvaluationSettings(max_concurrency=regtrace.config.run.concurrency)
        return Contract(Terms(**fields, evaluation=evaluation), root, path, set(), origin)
    terms, unread = reader.read_partly(root, Terms)
    # Without these blocks the rules across blocks would complain of things that are in fact there.
    if not unread & {"decision", "evaluation", "backends"}:
        reader.check(root, terms.faults())
    return Contract(terms, root, path, unread)


def load_contract(source: ContractSource) -> Contract:
    reader = Reader()
    contract = read_contract(source, reader)
    reader.finish()
    return contract
