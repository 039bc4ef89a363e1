"""Choosing the paraphraser that a contract names."""

from typing import Any

from driftgate.backends import paraphrasers
from driftgate.backends.base import Backend, Setting
from driftgate.contracts.contract import Contract
from driftgate.contracts.endpoints import BackendSettings
from driftgate.contracts.models import MODEL_PROVIDERS, ModelSettings
from driftgate.contracts.plugins import PARAPHRASER_PLUGINS, PluginSettings, provider_of, read_with_plugins
from driftgate.contracts.settings import Reader, normal_key

_SOURCES: dict[str, type[BackendSettings]] = {
    "identity": BackendSettings,
    "file": paraphrasers.FileSource,
    **MODEL_PROVIDERS,
}


def build_paraphraser(contract: Contract, setting: Setting, seed: int, reader: Reader) -> Backend[Any] | None:
    """None if it has problems, which are left in `reader`."""
    paraphrase = contract.terms.properties.paraphrase
    assert paraphrase
    source = dict(paraphrase.source or {"provider": "identity"})
    instructions = None
    block = contract.root.inner(source, "properties", "paraphrase", "source")
    if (provider := provider_of(block)) in MODEL_PROVIDERS:
        defaults = {"timeout_s": 60, "max_retries": 0} | (
            {"temperature": 0, "seed": seed} if provider == "openai" else {}
        )
        block.value = defaults | {normal_key(key): value for key, value in source.items()}
        instructions = block.value.pop("instructions", None)
    order = paraphrasers.Order(paraphrase.samples, seed, instructions and str(instructions))
    with reader.collecting():
        match settings := read_with_plugins(block, _SOURCES, PARAPHRASER_PLUGINS, reader):
            case paraphrasers.FileSource():
                return paraphrasers.FromFile(settings, setting)
            case ModelSettings():
                return paraphrasers.FromModel(settings, setting, order)
            case PluginSettings():
                return paraphrasers.FromPlugin(settings, setting, order)
            case BackendSettings():
                return paraphrasers.Identity(settings, setting)
    return None
