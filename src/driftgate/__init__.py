"""Know what a change to your AI system breaks, before it ships.

record = driftgate.test("contracts/support.yaml", backend=my_app.answer)
assert record.passed, driftgate.summary(record)
"""

from typing import TYPE_CHECKING

from driftgate.version import __version__ as __version__

if TYPE_CHECKING:
    from driftgate.sdk.public import *  # noqa: F403
    from driftgate.sdk.tracing import *  # noqa: F403
else:
    # An app that only traces loads nothing that only testing needs, and the other way round.
    _TRACING = (
        *("export_status", "flush", "flush_manifest_for_ci", "init", "log_llm_call", "log_tool_call"),
        *("register_manifest", "score", "start_trace", "tool", "trace", "ingest_raw", "ingest_raw_batch", "send"),
    )

    # The API loads on first use, so that the command starts quickly.
    def __getattr__(name: str) -> object:
        # `eval` is in no list, so that a star import leaves Python's own alone.
        if name in _TRACING or name == "eval":
            from driftgate.sdk import tracing

            return getattr(tracing, name)

        from driftgate.sdk import public

        if name == "__all__":
            return [*public.__all__, *_TRACING]
        if name not in public.__all__:
            raise AttributeError(f"module 'driftgate' has no attribute '{name}'")
        return getattr(public, name)

    def __dir__() -> list[str]:
        return __getattr__("__all__")
