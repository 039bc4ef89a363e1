"""Providers that other packages install through entry points. Reading their settings imports none of them."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from driftgate.contracts.endpoints import BackendSettings, Retrying, read_by_provider
from driftgate.contracts.settings import Block, Reader, normal_key
from driftgate.files.json_text import as_text

BACKEND_PLUGINS = "driftgate.backends"
PARAPHRASER_PLUGINS = "driftgate.paraphrasers"


class PluginSettings(Retrying, frozen=True, kw_only=True):
    timeout_s: Annotated[float, Meta(gt=0, le=3600)] = 300.0
    # Every other key of the block, for the plugin to read.
    settings: dict[str, Any] = {}


def installed(group: str) -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {normal_key(entry.name): entry for entry in entry_points(group=group)}


def provider_of(block: Block) -> str:
    given = block.value if isinstance(block.value, dict) else {}
    return next((normal_key(as_text(value)) for key, value in given.items() if normal_key(key) == "provider"), "")


def read_with_plugins(
    block: Block, built_in: Mapping[str, type[BackendSettings]], group: str, reader: Reader
) -> BackendSettings | None:
    """Built-in names win."""
    if (name := provider_of(block)) in built_in:
        return read_by_provider(block, built_in, reader)
    plugins: dict[str, type[BackendSettings]] = dict.fromkeys(installed(group), PluginSettings)
    if name in plugins:
        ours = {key: value for key, value in block.value.items() if normal_key(key) in Retrying.__struct_fields__}
        block = block.inner(ours | {"settings": {key: value for key, value in block.value.items() if key not in ours}})
    return read_by_provider(block, {**plugins, **built_in}, reader)
