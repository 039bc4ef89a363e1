"""Settings of the sources that the `paraphrase` property takes its rewordings from."""

from typing import Annotated

from msgspec import Meta

from driftgate.contracts.models import ModelSettings
from driftgate.contracts.settings import Settings, Text


class IdentitySource(Settings, frozen=True):
    provider: str


class FileSource(Settings, frozen=True):
    provider: str
    path: Text


class ModelSource(ModelSettings, frozen=True, kw_only=True):
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = 0.0
    instructions: Text | None = None


SOURCES: dict[str, type[Settings]] = {"identity": IdentitySource, "file": FileSource, "openai": ModelSource}
