"""`fuzz`: ask changed requests, compare their answers with the originals', and shrink what fails."""

import contextlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec

from driftgate.backends.base import Backend, Setting
from driftgate.contracts.answers import CallError, Reply, Request
from driftgate.contracts.cases import Case
from driftgate.contracts.properties import Properties
from driftgate.contracts.settings import Reader
from driftgate.engine.pool import map_concurrently
from driftgate.errors import DriftgateError, suggest
from driftgate.project.examiner import Examiner
from driftgate.project.job import Job
from driftgate.project.options import Options
from driftgate.properties.base import Dice, Scene, Skip, Transformation, Variant, text_of
from driftgate.properties.registry import ON_LABELS, TRANSFORMATIONS
from driftgate.properties.shrinking import TextShrinker, reduce_steps
from driftgate.properties.wording import Paraphrase
from driftgate.redaction import Redactor, hide_named
from driftgate.runs.comparison import Comparer
from driftgate.runs.pairs import ORIGINAL_ERROR, Example, Framing, Pair, PropertyRun, Skipped, Steps
from driftgate.runs.property_gates import outcome_of
from driftgate.runs.results import CaseResult
from driftgate.runs.scoring import text_answer
from driftgate.runs.shards import worth_shrinking

_ORIGINAL_ERRORED = CallError(ORIGINAL_ERROR, "the original case errored, so there is nothing to compare with")
_NO_PROVENANCE: dict[str, Any] = {}


def request_for(case: Case, request_id: str, variant: Variant, labels: Sequence[str]) -> Request:
    changed = msgspec.structs.replace(case, id=request_id, input=variant.input)
    if not variant.presentation:
        return Request(changed, labels)
    shown, meanings = zip(*variant.presentation, strict=True)
    # A new order is left for the backend to spell in its own way; new spellings are sent as they are.
    return Request(changed, shown, 0, meanings if list(meanings) == labels else None)


def scene_of(examiner: Examiner, text_field: str | None) -> Scene:
    return Scene(examiner.contract.labels, examiner.session.facts.spellings or {}, text_field)


def _framings(cases: Sequence[Case]) -> dict[str, Framing]:
    redactor = Redactor()
    framed = (case for case in cases if case.system_prompt is not None or case.context is not None)
    return {case.id: Framing(*redactor.value([case.system_prompt, case.context])) for case in framed}


class Fuzzer:
    """Making one refuses what cannot work, before any call."""

    def __init__(self, job: Job, options: Options) -> None:
        terms = job.contract.terms
        if not (enabled := terms.properties.enabled()):
            raise DriftgateError(
                "the contract enables no property; add one, as in `properties: {typos: {max_flip_rate: 0}}`"
            )
        for name in options.properties:
            if name not in enabled:
                raise DriftgateError(f"the contract does not enable the property '{name}'; {suggest(name, enabled)}")
        if job.is_recorded:
            raise DriftgateError("fuzzing needs a backend to ask, and the contract has none")
        self._properties = {name: found for name, found in enabled.items() if name in (options.properties or enabled)}
        overrides = {"seed": options.seed, "minimize": options.minimize}
        self._fuzz = msgspec.structs.replace(
            terms.fuzz, **{key: value for key, value in overrides.items() if value is not None}
        )
        self._paraphraser: Backend[Any] | None = None
        if "paraphrase" in self._properties:
            from driftgate.project.paraphrasing import build_paraphraser

            setting = Setting(None, job.backend.folders)
            self._paraphraser = build_paraphraser(job.contract, setting, self._fuzz.seed, reader := Reader())
            reader.finish()

    async def prepare(self, examiner: Examiner) -> None:
        self._examiner, session = examiner, examiner.session
        if session.facts.spellings is None and (names := sorted(ON_LABELS.intersection(self._properties))):
            advice = 'give the function a `labels` parameter, or put "{{labels}}" in the body'
            raise DriftgateError(f"{names[0]} would test nothing, since the backend is not shown the labels; {advice}")
        if self._paraphraser:
            self._paraphrasing = await session.open(self._paraphraser, session.options.cache)
            self._paraphraser_details = (await self._paraphrasing.asker.facts()).details

    async def run(self, cases: Sequence[Case], results: Sequence[CaseResult]) -> PropertyRun:
        config: dict[str, Any] = dict(self._properties)
        if paraphrase := config.get("paraphrase"):
            config["paraphrase"] = msgspec.structs.replace(paraphrase, source=hide_named(paraphrase.source))
        run = PropertyRun(self._fuzz.seed, self._fuzz, Properties(**config), [], [], [])
        scene = scene_of(self._examiner, self._fuzz.text_field)
        originals = {case.id: (case, outcome_of(result)) for case, result in zip(cases, results, strict=True)}
        for name, settings in self._properties.items():
            transformation = TRANSFORMATIONS[name](settings, scene)
            comparer = Comparer(settings)
            pairs = await self._draw(name, transformation, cases, run.skipped)
            for pair in pairs:
                pair.error = pair.error or (None if originals[pair.case_id][1] else _ORIGINAL_ERRORED)
            asked = [pair for pair in pairs if not pair.error]
            requests = [
                request_for(originals[p.case_id][0], p.id, Variant(p.input, p.presentation), scene.labels)
                for p in asked
            ]
            for pair, found in zip(asked, await self._examiner.examine_all(requests, name), strict=True):
                pair.result = found.result
                pair.answer = text_answer(found)
                pair.error = found.error
                comparer.judge(pair, originals[pair.case_id][1])
            if self._fuzz.minimize and transformation.shrinks:
                await self._minimise([pair for pair in asked if pair.violations], originals, transformation, comparer)
            run.pairs += pairs
        run.framings = _framings(cases) if scene.labels else {}
        return run

    async def _draw(
        self, name: str, transformation: Transformation[Any], cases: Sequence[Case], skipped: list[Skipped]
    ) -> list[Pair]:
        pairs = []
        reworded = await self._reword(cases) if isinstance(transformation, Paraphrase) else {}
        for case in cases:
            error, provenance = None, _NO_PROVENANCE
            try:
                if isinstance(transformation, Paraphrase):
                    text_of(case.input, self._fuzz.text_field)
                    variants, error, provenance = self._paraphrases(transformation, case, reworded[case.id])
                else:
                    variants = transformation.variants(case.input, Dice(self._fuzz.seed, name, case.id))
            except Skip as skip:
                skipped.append(Skipped(name, case.id, str(skip)))
                continue
            for sample, (steps, (given, presentation)) in enumerate(variants):
                identity = (f"{name}/{case.id}/{sample}", name, case.id, sample, steps, provenance, error, None)
                pairs.append(
                    Pair(*identity, input=given, presentation=presentation, result=None, comparison=None, violations=())
                )
        return pairs

    async def _reword(self, cases: Sequence[Case]) -> dict[str, Reply]:
        requests = []
        for case in cases:
            with contextlib.suppress(Skip):
                requests.append(Request(Case(case.id, text_of(case.input, self._fuzz.text_field))))
        replies = await self._paraphrasing.ask_all(requests, "paraphrasing")
        return {request.case.id: reply for request, reply in zip(requests, replies, strict=True)}

    def _paraphrases(
        self, transformation: Paraphrase, case: Case, reply: Reply
    ) -> tuple[list[tuple[Steps, Variant]], CallError | None, dict[str, Any]]:
        assert self._paraphraser
        provenance = {"provider": self._paraphraser.settings.provider} | self._paraphraser_details
        if reply.answer:
            return (
                transformation.from_texts(case.input, reply.answer.output),
                None,
                provenance | (reply.answer.metadata or {}),
            )
        error = reply.error
        if error and (error.kind in ("backend_error", "invalid_response") or error.message.startswith("HTTP ")):
            error = CallError("paraphrase_error", error.message)
        return [([], Variant(case.input))], error, provenance

    async def _minimise(
        self, failures: list[Pair], originals: dict[str, Any], transformation: Transformation[Any], comparer: Comparer
    ) -> None:
        fuzz, session = self._fuzz, self._examiner.session
        to_shrink = worth_shrinking(failures, fuzz.max_shrunk_pairs)

        async def minimise(pair: Pair) -> None:
            case, before = originals[pair.case_id]
            ask = partial(self._example, case, pair.id)
            pair.reduced = await reduce_steps(
                pair, case.input, before, transformation, comparer, ask, fuzz.max_minimize_calls
            )
            if pair.id in to_shrink:
                shrinker = TextShrinker(
                    pair.reduced or pair, case.input, fuzz.text_field, comparer, ask, fuzz.max_shrink_calls
                )
                pair.shrunk = await shrinker.shrink()

        await map_concurrently(minimise, failures, session.evaluation.max_concurrency, session.watcher, "shrinking")

    async def _example(self, case: Case, pair_id: str, variant: Variant) -> Example:
        found = await self._examiner.examine(request_for(case, pair_id, variant, self._examiner.contract.labels))
        given, presentation = variant
        return Example(
            input=given,
            presentation=presentation,
            result=found.result,
            answer=text_answer(found),
            comparison=None,
            violations=(),
        )
