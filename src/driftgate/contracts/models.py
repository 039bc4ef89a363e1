"""Settings of a chat model, the same whether it is under test, a judge or a paraphraser."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType

from driftgate.contracts.decisions import Decision
from driftgate.contracts.endpoints import BackendSettings, Endpoint
from driftgate.contracts.placeholders import prompt_fault
from driftgate.contracts.settings import Faults, NonNegative, Probability, Settings, Text

_CLAUDE_SERVICES = {"anthropic", "azureanthropic", "vertexaianthropic"}
_WITHOUT_SEED = _CLAUDE_SERVICES | {"bedrock"}
_WITHOUT_LOGPROBS = _WITHOUT_SEED | {"groq"}
# The APIs that are not OpenAI's, and what can be translated for each.
_EFFORTS = {
    "anthropic": ("low", "medium", "high", "xhigh", "max"),
    "gemini": ("none", "minimal", "low", "medium", "high"),
    "ollama": ("none", "low", "medium", "high", "max"),
}
_FORMATS = {
    "anthropic": ("text", "json_schema"),
    "gemini": ("text", "json_schema", "json_object"),
    "ollama": ("text", "json_schema", "json_object"),
}


class Price(Settings, frozen=True):
    """In US dollars for a million tokens."""

    input: NonNegative
    output: NonNegative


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
    price: Price | None = None

    @property
    def service(self) -> str:
        """Who serves the model. Under `llm`, the model's name begins with it."""
        return self.model.partition(":")[0].lower() if self.provider == "llm" else self.provider

    @property
    def served_name(self) -> str:
        return self.model.partition(":")[2] if self.provider == "llm" else self.model

    @property
    def gives_logprobs(self) -> bool:
        return self.service not in _WITHOUT_LOGPROBS

    def faults(self) -> Faults:
        yield from super().faults()
        yield from self._unsupported()
        if self.provider in _FORMATS:
            yield from self._untranslatable()
        for key in ("prompt", "system_prompt"):
            if isinstance(text := getattr(self, key), str) and (
                fault := prompt_fault(text, needs_case=key == "prompt")
            ):
                yield key, fault

    def _unsupported(self) -> Faults:
        if self.seed is not None and self.service in _WITHOUT_SEED:
            yield "seed", f"{self.service} takes no seed; remove it"
        if (self.temperature or 0) > 1 and self.service in _CLAUDE_SERVICES:
            yield "temperature", f"{self.service} takes a temperature from 0 to 1"
        if self.probabilities == "logprobs" and not self.gives_logprobs:
            yield "probabilities", f"{self.service} gives no log probabilities; use `stated`"
        if self.extra_body.get("stream"):
            yield "extra_body.stream", "replies are read whole; remove it"
        if self.provider == "llm":
            if not self.service or not self.served_name or "/" in self.service:
                yield "model", "expected 'service:model', such as 'bedrock:MODEL' or 'vertexai:MODEL'"
            for key in ("headers", "headers_from_env"):
                if getattr(self, key):
                    yield key, "the `llm` provider sends no headers of yours; remove it"

    def _untranslatable(self) -> Faults:
        efforts, formats = _EFFORTS[self.provider], _FORMATS[self.provider]
        if self.reasoning_effort and self.reasoning_effort not in efforts:
            yield "reasoning_effort", f"{self.provider} takes one of: {', '.join(efforts)}"
        if (wanted := self.response_format) is not None:
            if wanted.get("type") not in formats:
                yield "response_format", f"{self.provider} takes a `type` that is one of: {', '.join(formats)}"
            elif wanted["type"] == "json_schema" and not _holds(wanted, "json_schema", "schema", dict):
                yield "response_format", "needs the schema under `json_schema.schema`"
        for index, tool in enumerate(self.tools or ()):
            if not _holds(tool, "function", "name", str):
                shape = "{type: function, function: {name, description, parameters}}"
                yield f"tools.{index}", f"expected {shape}; {self.provider}'s own tools go under `extra_body`"

    def faults_for(self, decision: Decision | None) -> Faults:
        if self.probabilities != "auto" and (decision is None or decision.answers == "label"):
            yield "probabilities", "applies only to a decision that answers with probabilities"


def _holds(block: dict[str, Any], outer: str, inner: str, kind: type) -> bool:
    return isinstance(block.get(outer), dict) and isinstance(block[outer].get(inner), kind)


MODEL_PROVIDERS: dict[str, type[ModelSettings]] = dict.fromkeys(
    ("openai", "anthropic", "gemini", "groq", "ollama", "llm"), ModelSettings
)
