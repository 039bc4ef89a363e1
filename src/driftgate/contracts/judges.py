"""Settings of a judge: a chat model with an optional fallback, or a local entailment model."""

from typing import Annotated

import msgspec
from msgspec import Meta

from driftgate.contracts.endpoints import BackendSettings, Retrying, read_by_provider
from driftgate.contracts.models import MODEL_PROVIDERS, ModelSettings
from driftgate.contracts.settings import Block, Faults, Probability, Reader, Settings, Text, normal_key

_ONLY_FOR_BACKENDS = ("prompt", "system_prompt", "tools", "response_format")


class NliSettings(Retrying, frozen=True, kw_only=True):
    model: Text
    # The first call may have to download the model.
    timeout_s: Annotated[float, Meta(gt=0, le=3600)] = 3600.0


class JudgeOptions(Settings, frozen=True):
    """What a `judge` block takes besides its provider's settings."""

    fallback: Block | None = None
    attempts: Annotated[int, Meta(ge=1, le=5)] = 3
    cache: bool = True
    assumed_confidence: Probability = 0.0


class JudgeSettings(msgspec.Struct, frozen=True):
    members: list[BackendSettings]
    attempts: int
    cache: bool
    assumed_confidence: float

    @property
    def is_chat(self) -> bool:
        return isinstance(self.members[0], ModelSettings)


def _member_faults(member: BackendSettings) -> Faults:
    for key in _ONLY_FOR_BACKENDS:
        if getattr(member, key, None) is not None:
            yield key, "is for a model under test; a judge's instructions come from its evaluators"


def read_judge(block: Block, reader: Reader) -> JudgeSettings | None:
    problems_before = len(reader.problems)
    given = block.value if isinstance(block.value, dict) else {}
    own = {key: value for key, value in given.items() if normal_key(key) in JudgeOptions.__struct_fields__}
    options = reader.read(block.inner(own), JudgeOptions) or JudgeOptions()
    first = block.inner({key: value for key, value in given.items() if key not in own})
    members = []
    for place in filter(None, (first, options.fallback)):
        kinds: dict[str, type[BackendSettings]] = {
            **MODEL_PROVIDERS,
            **({} if options.fallback else {"nli": NliSettings}),
        }
        if (member := read_by_provider(place, kinds, reader)) and reader.check(place, _member_faults(member)):
            members.append(member)
    settings = JudgeSettings(members, options.attempts, options.cache, options.assumed_confidence)
    return settings if len(reader.problems) == problems_before else None
