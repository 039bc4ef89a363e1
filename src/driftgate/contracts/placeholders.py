"""What a request body or a prompt may take from a case. The expected answer is never offered."""

import re
from collections.abc import Callable
from typing import Any

from driftgate.contracts.answers import Request
from driftgate.contracts.settings import Faults
from driftgate.errors import BackendError, describe, suggest
from driftgate.files.json_text import as_text, map_strings

NAMES = ("input", "case_id", "context", "system_prompt", "metadata", "labels", "history", "messages", "conversation_id")
_PLACEHOLDER = re.compile(r"\{\{\s*([^{}]*?)\s*\}\}")


def values_of(request: Request) -> dict[str, Any]:
    case = request.case
    return {
        "input": case.input,
        "case_id": case.id,
        "context": case.context or [],
        "system_prompt": case.system_prompt or "",
        "metadata": case.metadata,
        "labels": request.labels,
        "history": request.history,
        "messages": request.messages,
    }


def pick(value: Any, path: str) -> Any:
    """The part at a path such as `choices.0.text` or `choices[0].text`; LookupError if there is none."""
    for part in re.findall(r"[^.\[\]]+", path.removeprefix("$")):
        if isinstance(value, list) and part.removeprefix("-").isdecimal():
            value = value[int(part)]
        elif isinstance(value, dict):
            value = value[part]
        else:
            raise LookupError(path)
    return value


def placeholders_in(body: Any) -> list[str]:
    return [re.split(r"[.\[]", path)[0] for path in _PLACEHOLDER.findall(as_text(body))]


def body_faults(body: Any) -> Faults:
    for name in (names := placeholders_in(body)):
        if name not in NAMES:
            yield "body", f"unknown placeholder '{name}'; {suggest(name, NAMES)}"
    if body is not None and not names:
        yield "body", 'every case would send the same request; put "{{input}}" where the input goes'


def fill_body(body: Any, values: dict[str, Any]) -> Any:
    """A string that is one placeholder becomes that value, of any type. Inside other text it becomes text."""

    def lookup(match: re.Match[str]) -> Any:
        try:
            return pick(values, match[1])
        except LookupError:
            raise BackendError(f"the body needs {match[0]}, which this case does not have") from None

    def fill(text: str) -> Any:
        whole = _PLACEHOLDER.fullmatch(text)
        return lookup(whole) if whole else _PLACEHOLDER.sub(lambda match: as_text(lookup(match)), text)

    return map_strings(body, fill)


def _sandbox() -> Any:
    import jinja2.sandbox

    def shown(value: Any) -> Any:
        return as_text(value) if isinstance(value, dict | list) else value

    return jinja2.sandbox.ImmutableSandboxedEnvironment(undefined=jinja2.StrictUndefined, finalize=shown)


def prompt_fault(prompt: str, *, needs_case: bool) -> str | None:
    import jinja2.meta

    try:
        used = jinja2.meta.find_undeclared_variables(_sandbox().parse(prompt))
    except jinja2.TemplateSyntaxError as error:
        return f"line {error.lineno} of the template: {error.message}"
    names = [name for name in NAMES if name != "conversation_id"]
    for name in sorted(used.difference(names)):
        return f"unknown variable '{name}'; {suggest(name, names)}"
    if needs_case and not used:
        return "every case would send the same message; put {{ input }} in it, or make it the `system_prompt`"
    return None


def compile_prompt(prompt: str) -> Callable[[Request], str]:
    template = _sandbox().from_string(prompt)

    def render(request: Request) -> str:
        try:
            return str(template.render(values_of(request)))
        except Exception as error:
            raise BackendError(f"the prompt cannot be filled from this case: {describe(error)}") from error

    return render
