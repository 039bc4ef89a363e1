"""TypeSafe's System One protocol, as Kev, Jev and OpenRouter Decisions speak it."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import msgspec

from driftgate.backends.http import HttpBackend
from driftgate.contracts.answers import Answer, Request
from driftgate.contracts.backends import SystemOneSettings
from driftgate.contracts.decisions import Decision
from driftgate.contracts.settings import Probability, Text
from driftgate.errors import InvalidResponse
from driftgate.providers.statuses import UNAVAILABLE


class _Answer(msgspec.Struct):
    type: str
    choice: str | None = None
    noul: Probability | None = None
    probabilities: dict[str, float] = {}
    legend: dict[str, str] | None = None


class _Reply(msgspec.Struct):
    model: Text
    answers: dict[str, _Answer]
    id: Any = None
    provider: Any = None
    usage: Any = None


class SystemOneBackend(HttpBackend[SystemOneSettings]):
    retried = UNAVAILABLE | {529}

    def details(self) -> dict[str, Any]:
        return super().details() | {"protocol": "typesafe.systemone/v1"}

    def served(self, answers: Iterable[Answer]) -> dict[str, Any]:
        seen = {(answer.model_version, (answer.metadata or {}).get("upstream_provider")) for answer in answers}
        models, upstream = (sorted({str(pair[side]) for pair in seen if pair[side]}) for side in (0, 1))
        self.model_version = models[0] if len(models) == 1 else None
        return {key: names for key, names in (("served_models", models), ("upstream_providers", upstream)) if names}

    async def exchange(self, request: Request, labels: Sequence[str]) -> Answer:
        decision = cast(Decision, self.decision)
        question: dict[str, Any] = {
            "type": decision.type,
            "instructions": self.settings.instructions or decision.description,
        }
        if decision.type != "noul":
            question["criteria"] = dict.fromkeys(labels) if decision.type == "choice" else labels
        response = await self.post(
            {"model": self.model, "state": request.case.input, "questions": {decision.name: question}}
        )
        try:
            reply = msgspec.convert(response.json(), _Reply)
        except msgspec.ValidationError as error:
            raise InvalidResponse(f"not a System One reply: {error}") from error
        if list(reply.answers) != [decision.name] or reply.answers[decision.name].type != decision.type:
            raise InvalidResponse(f"expected one answer, of type {decision.type}, under '{decision.name}'")
        # A noul answer is the positive label's probability, in whatever order the labels were presented.
        in_order = decision.all_labels if decision.type == "noul" and not request.meanings else labels
        amounts = reply.usage if isinstance(reply.usage, dict) else {}
        usage = {
            key: amounts[key]
            for key in ("input_tokens", "output_tokens", "cost")
            if type(amounts.get(key)) in (int, float)
        }
        names = {
            "request_id": reply.id or response.headers.get("x-typesafe-request-id"),
            "upstream_provider": reply.provider,
        }
        metadata: dict[str, Any] = {key: name for key, name in names.items() if name and isinstance(name, str)}
        return Answer(
            _probabilities(reply.answers[decision.name], in_order),
            usage={"cost_usd" if key == "cost" else key: amount for key, amount in usage.items()} or None,
            model_version=reply.model,
            metadata=metadata | ({"usage": usage} if usage else {}),
        )


def _probabilities(answer: _Answer, labels: Sequence[str]) -> dict[str, float]:
    odds = answer.probabilities
    if answer.type == "noul":
        if answer.noul is None:
            raise InvalidResponse("the answer has no `noul`")
        return {labels[0]: answer.noul, labels[1]: 1 - answer.noul}
    if answer.type == "choice":
        if answer.choice not in labels or answer.choice not in odds or odds[answer.choice] < max(odds.values()):
            raise InvalidResponse("`choice` is not the likeliest of the labels that were sent")
        return odds
    legend = {str(index): label for index, label in enumerate(labels)}
    if answer.legend not in (None, legend) or not odds.keys() <= legend.keys():
        raise InvalidResponse("the answer's levels are not those that were sent")
    return {legend[key]: probability for key, probability in odds.items()}
