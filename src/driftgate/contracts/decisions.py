"""A decision: one question with a fixed list of labels, and the policy that acts on its answer."""

import itertools
from typing import Annotated, Literal

from msgspec import Meta

from driftgate.contracts.settings import Faults, Label, Name, Probability, Settings

Labels = Annotated[list[Label], Meta(min_length=2)]
DecisionType = Literal["choice", "noul", "score"]
Action = Literal["accept", "abstain", "fallback", "human_review"]
_LABEL_KEYS = {"choice": "options", "noul": "labels", "score": "levels"}


class Decision(Settings, frozen=True):
    name: Name
    type: DecisionType
    description: str | None = None
    options: Labels | None = None
    labels: Annotated[list[Label], Meta(min_length=2, max_length=2)] | None = None
    levels: Labels | None = None
    answers: Literal["probabilities", "label"] = "probabilities"

    @property
    def all_labels(self) -> list[str]:
        return self.options or self.levels or self.labels or ["yes", "no"]

    def faults(self) -> Faults:
        own = _LABEL_KEYS[self.type]
        misplaced = [key for key in _LABEL_KEYS.values() if key != own and getattr(self, key)]
        for key in misplaced:
            yield key, f"a {self.type} decision lists its labels under '{own}'"
        if self.type != "noul" and not getattr(self, own) and not misplaced:
            yield own, f"missing; a {self.type} decision needs a list of at least 2"
        if len(set(self.all_labels)) < len(self.all_labels):
            yield own, "a label is listed twice"


class Condition(Settings, frozen=True):
    confidence_gte: Probability


class Route(Settings, frozen=True):
    action: Action
    when: Condition | None = None
    backend: Name | None = None

    @property
    def floor(self) -> float:
        return self.when.confidence_gte if self.when else 0.0

    def faults(self) -> Faults:
        if (self.action == "fallback") != (self.backend is not None):
            yield "backend", "a 'fallback' route names a backend, and no other route does"


class Policy(Settings, frozen=True):
    routes: Annotated[list[Route], Meta(min_length=1)]

    def route_for(self, confidence: float) -> tuple[int, Route]:
        return next((index, route) for index, route in enumerate(self.routes) if confidence >= route.floor)

    def faults(self) -> Faults:
        for index, route in enumerate(self.routes):
            if (route.when is None) != (index == len(self.routes) - 1):
                yield f"routes.{index}", "the last route has no `when`, and every other route has one"
        for index, (earlier, later) in enumerate(itertools.pairwise(self.routes), 1):
            if earlier.when and later.when and later.when.confidence_gte >= earlier.when.confidence_gte:
                yield f"routes.{index}.when", "is never reached; thresholds must fall from route to route"
