"""A backend made of rules, and one that hands back each case's recorded output. Neither calls anything."""

import hashlib
import json
import math
import re
from collections.abc import Sequence
from typing import Any

from driftgate.backends.base import Backend, Setting
from driftgate.contracts.answers import Answer, Request
from driftgate.contracts.backends import MockSettings
from driftgate.contracts.cases import Case
from driftgate.contracts.endpoints import BackendSettings
from driftgate.errors import BackendError
from driftgate.runs.record import Health


def _normal(text: str) -> str:
    return " ".join(text.split()).casefold()


def _meaning(label: str) -> str:
    """A label without its formatting: `B) "Refund"` means `refund`."""
    return re.sub(r"^(?:[A-Za-z]|\d{1,3})[).:]\s+", "", label.strip(), count=1).strip("\"'[]").strip().casefold()


class MockBackend(Backend[MockSettings]):
    free = True

    def __init__(self, settings: MockSettings, setting: Setting) -> None:
        super().__init__(settings, setting)
        self.model = settings.model or "mock"
        self.model_version = settings.model_version
        self._rules = [(_normal(rule.contains), rule.answer) for rule in settings.rules]
        self._gives_probabilities = bool(self.decision and self.decision.answers == "probabilities")
        self._labels = self.decision.all_labels if self.decision else []

    async def health(self) -> Health:
        return Health("ok", "mock backend")

    def details(self) -> dict[str, Any]:
        bias = {"position_bias": self.settings.position_bias} if self.settings.position_bias else {}
        return {"rules": len(self._rules), "seed": self.settings.seed} | bias

    async def ask(self, request: Request) -> Answer:
        text = request.case.input
        if type(text) is not str:
            # The standard library spells floats as DecGuard does, and hashed answers depend on that.
            text = json.dumps(text, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        normal = _normal(text)
        for needle, output in self._rules:  # noqa: B007
            if needle in normal:
                break
        else:
            output = self.settings.default
        if not self._gives_probabilities:
            if output is None:
                raise BackendError("no rule of the mock matches this input; add one, or a `default`")
            return Answer(output)
        shown = request.labels
        if output is None:
            output = self._hashed(text, shown)
        elif shown != self._labels:
            output = _rekeyed(output, shown)
        if bias := self.settings.position_bias:
            output = {label: (1 - bias) * value + bias * (label == shown[0]) for label, value in output.items()}
        return Answer(output)

    def _hashed(self, text: str, shown: Sequence[str]) -> dict[str, float]:
        meanings: Sequence[str] = [_meaning(label) for label in shown]
        if len(set(meanings)) < len(shown):
            meanings = shown
        digests = [hashlib.sha256(f"{self.settings.seed}\x1f{text}\x1f{m}".encode()).digest() for m in meanings]
        weights = [int.from_bytes(digest[:8]) / 2**64 + 0.001 for digest in digests]
        total = math.fsum(weights)
        return {label: weight / total for label, weight in zip(shown, weights, strict=True)}


def _rekeyed(configured: dict[str, float], shown: Sequence[str]) -> dict[str, float]:
    if configured.keys() == set(shown):
        return configured
    by_meaning = {_meaning(key): key for key in reversed(configured)}
    keys = [label if label in configured else by_meaning.get(_meaning(label), "") for label in shown]
    if "" in keys or len(set(keys)) < len(keys):
        return configured
    return {label: configured[key] for label, key in zip(shown, keys, strict=True)}


class RecordedBackend(Backend[BackendSettings]):
    free = True

    async def ask(self, request: Request) -> Answer:
        if request.case.output is None:
            raise BackendError("the case has no recorded output, and no backend is asked", kind="no_output")
        return recorded_answer(request.case)


def recorded_answer(case: Case) -> Answer:
    return Answer(case.output, tool_calls=case.tool_calls)
