"""The run records that Regtrace itself wrote."""

from pathlib import Path

import msgspec

from driftgate.files.text import read_bytes


class LegacyMetric(msgspec.Struct):
    score: float | None = None
    passed: bool = False
    explanation: str = ""


class LegacyCase(msgspec.Struct):
    test_case_id: str
    input: str
    actual_output: str | None
    overall_passed: bool
    metric_results: dict[str, LegacyMetric] = {}


class LegacyRun(msgspec.Struct):
    run_id: str
    timestamp: str
    status: str
    golden_set_name: str
    test_case_results: list[LegacyCase]
    golden_set_version: str = ""
    golden_set_file_hash: str = ""
    config_hash: str = ""
    suite_score: float | None = None
    duration_ms: float = 0
    branch: str | None = None
    judge_provider: str = ""
    judge_model: str = ""


def read_legacy_run(path: Path) -> LegacyRun | None:
    try:
        return msgspec.json.decode(read_bytes(path), type=LegacyRun)
    except (msgspec.DecodeError, UnicodeError):
        return None
