"""Settings of a chat model, the same whether it is under test, a judge or a paraphraser."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType

from driftgate.contracts.decisions import Decision
from driftgate.contracts.endpoints import BackendSettings, Endpoint
from driftgate.contracts.placeholders import prompt_fault
from driftgate.contracts.settings import Faults, Probability, Settings, Text


class FromFile(Settings, frozen=True):
    file: Text


class ModelSettings(Endpoint, frozen=True, kw_only=True):
    harmless = BackendSettings.harmless | {"api_key_env"}
    model: Text
    api_key_env: Text | UnsetType | None = UNSET
    timeout_s: Annotated[float, Meta(gt=0, le=600)] = 120.0
    max_retries: Annotated[int, Meta(ge=0, le=20)] = 6
    prompt: str | FromFile | None = None
    system_prompt: str | FromFile | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Probability | None = None
    seed: int | None = None
    max_tokens: Annotated[int, Meta(ge=1)] | None = None
    reasoning_effort: Text | None = None
    response_format: dict[str, Any] | None = None
    tools: list[dict[str, Any]] | None = None
    extra_body: dict[str, Any] = {}
    probabilities: Literal["auto", "logprobs", "stated"] = "auto"

    def faults(self) -> Faults:
        yield from super().faults()
        for key in ("prompt", "system_prompt"):
            if isinstance(text := getattr(self, key), str) and (
                fault := prompt_fault(text, needs_case=key == "prompt")
            ):
                yield key, fault

    def faults_for(self, decision: Decision | None) -> Faults:
        if self.probabilities != "auto" and (decision is None or decision.answers == "label"):
            yield "probabilities", "applies only to a decision that answers with probabilities"


MODEL_PROVIDERS: dict[str, type[ModelSettings]] = {"openai": ModelSettings}
