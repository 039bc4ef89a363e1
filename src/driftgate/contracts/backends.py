"""Settings of the built-in backends. Reading them starts no code and needs no credential."""

from typing import Annotated, Any

from msgspec import Meta

from driftgate.contracts.decisions import Decision
from driftgate.contracts.distributions import check_distribution
from driftgate.contracts.endpoints import BackendSettings, Endpoint, Retrying, origin, url_fault
from driftgate.contracts.models import MODEL_PROVIDERS
from driftgate.contracts.placeholders import body_faults
from driftgate.contracts.plugins import BACKEND_PLUGINS, read_with_plugins
from driftgate.contracts.settings import (
    Block,
    Faults,
    FunctionName,
    Probability,
    Reader,
    Settings,
    Text,
)
from driftgate.errors import InvalidResponse, suggest

MOCK_TOLERANCE = 0.001


class MockRule(Settings, frozen=True):
    contains: Text
    probabilities: dict[str, float] | None = None
    output: Any = None

    @property
    def answer(self) -> Any:
        return self.output if self.probabilities is None else self.probabilities

    def faults(self) -> Faults:
        if (self.probabilities is None) == (self.output is None):
            yield "", "give either `probabilities` (for a decision) or `output`"


class MockSettings(BackendSettings, frozen=True, kw_only=True):
    rules: list[MockRule] = []
    default: dict[str, float] | str | None = None
    seed: int = 0
    position_bias: Probability = 0.0
    model_version: str | None = None

    def faults_for(self, decision: Decision | None) -> Faults:
        if decision is None or decision.answers == "label":
            for key in ("seed", "position_bias"):
                if getattr(self, key):
                    yield key, "applies only to a decision that answers with probabilities"
            return
        answers = {f"rules.{index}": rule.answer for index, rule in enumerate(self.rules)} | {"default": self.default}
        for key, answer in answers.items():
            try:
                if answer is not None:
                    check_distribution(answer, decision.all_labels, MOCK_TOLERANCE)
            except InvalidResponse as error:
                yield key, str(error).partition("; ")[0]


class ResponsePaths(Settings, frozen=True):
    """Where the parts of an answer stand in a reply, as dotted paths. `.` is the whole reply."""

    output: Text
    context: Text | None = None
    tool_calls: Text | None = None
    usage: Text | None = None


class HttpSettings(Endpoint, frozen=True, kw_only=True):
    health_url: Text | None = None
    bearer_token_env: Text | None = None
    label_map: dict[str, str] = {}
    body: Any = None
    response: ResponsePaths | None = None

    def faults(self) -> Faults:
        yield from super().faults()
        if not self.url and not self.url_env:
            yield "url", "missing; give `url`, or `url_env` to read it from the environment"
        if self.health_url and (fault := url_fault(self.health_url) or self.health_fault(self.url)):
            yield "health_url", fault
        if self.bearer_token_env and "authorization" in map(str.lower, self.headers_from_env):
            yield "bearer_token_env", "headers_from_env sets Authorization too; keep one"
        yield from body_faults(self.body)

    def health_fault(self, url: str | None) -> str | None:
        if not url or url_fault(url):
            return None
        if (
            self.health_url
            and (self.bearer_token_env or self.headers_from_env)
            and origin(self.health_url) != origin(url)
        ):
            return "must have the scheme, host and port of `url`, because credentials are sent to both"
        return None

    def faults_for(self, decision: Decision | None) -> Faults:
        for theirs, ours in self.label_map.items():
            if decision is None:
                yield f"label_map.{theirs}", "needs a `decision` block"
            elif ours not in decision.all_labels:
                yield f"label_map.{theirs}", f"'{ours}' is not a label; {suggest(ours, decision.all_labels)}"
        if len(set(self.label_map.values())) < len(self.label_map):
            yield "label_map", "two names map to the same label"


class SystemOneSettings(HttpSettings, frozen=True, kw_only=True):
    model: Text
    instructions: Text | None = None

    def faults_for(self, decision: Decision | None) -> Faults:
        yield from super().faults_for(decision)
        if decision is None or decision.answers == "label":
            yield "provider", "answers only decisions, and with probabilities"
        elif not self.instructions and not decision.description:
            yield "instructions", "missing; give the question here or as decision.description"
        if self.label_map and decision and decision.type == "noul":
            yield "label_map", "a noul question sends no labels to map"
        for key in ("body", "response"):
            if getattr(self, key) is not None:
                yield key, "is for the `http` provider"


class LocalCode(Retrying, frozen=True, kw_only=True):
    timeout_s: Annotated[float, Meta(gt=0, le=3600)] = 300.0
    depends_on: list[Text] = []


class PythonSettings(LocalCode, frozen=True, kw_only=True):
    function: FunctionName
    kwargs: dict[str, Any] = {}


class CommandSettings(LocalCode, frozen=True, kw_only=True):
    command: Annotated[list[str], Meta(min_length=1)]


PROVIDERS: dict[str, type[BackendSettings]] = {
    "mock": MockSettings,
    "http": HttpSettings,
    "systemone": SystemOneSettings,
    "python": PythonSettings,
    "command": CommandSettings,
    **MODEL_PROVIDERS,
}


def read_backend(block: Block, decision: Decision | None, reader: Reader) -> BackendSettings | None:
    settings = read_with_plugins(block, PROVIDERS, BACKEND_PLUGINS, reader)
    reader.notices += settings.notices() if settings else []
    return settings if settings and reader.check(block, settings.faults_for(decision)) else None
