"""The parts of `format` and `tone` that can be switched off, in a contract and in a Regtrace config alike."""

from driftgate.contracts.settings import Settings


class SubChecks(Settings, frozen=True, kw_only=True):
    length: bool = True
    json_validity: bool = True
    json_schema: bool = True
    markdown_structure: bool = True
    required_fields: bool = True
    forbidden_content: bool = True
    regex_match: bool = True


class SubDimensions(Settings, frozen=True, kw_only=True):
    formality: bool = True
    sentiment: bool = True
    assertiveness: bool = True
    persona_consistency: bool = True
    verbosity: bool = True
