"""Small contracts and replies that many tests need."""

import pytest

import driftgate

DECISION = {"name": "pick", "type": "choice", "options": ["a", "b"]}


def echo_cases(count):
    return [{"id": f"c{index}", "input": f"text {index}", "expected": f"text {index}"} for index in range(count)]


def echo_contract(backend, count=3, **more):
    """Passes when the backend answers each input with itself."""
    return {"name": "echo", "backend": backend, "evaluators": ["equals"], "cases": echo_cases(count)} | more


def chat_reply(content, finish_reason="stop", **choice):
    message = content if isinstance(content, dict) else {"role": "assistant", "content": content}
    return {
        "model": "m-2027",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason} | choice],
        "usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10},
    }


def problems(contract, **options):
    with pytest.raises(driftgate.InvalidInput) as raised:
        driftgate.validate(contract, **options)
    return [str(problem) for problem in raised.value.problems]


def stored_bytes(folder):
    return b"".join(path.read_bytes() for path in (folder / ".driftgate").rglob("*") if path.is_file())
