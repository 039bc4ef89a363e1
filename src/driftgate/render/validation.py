"""What `validate` found, for the terminal."""

from collections.abc import Iterator

from driftgate.project.validating import Validation
from driftgate.render import parts
from driftgate.render.ansi import literal, paint
from driftgate.render.parts import plural, row


def validation_lines(valid: Validation) -> Iterator[str]:
    yield f"{paint('OK', 'pass')}  {literal(valid.path or valid.name)}"
    labels = f": {', '.join(valid.labels)}" if valid.labels else ""
    counted = (
        f"{plural(valid.n_cases, 'case')}, {valid.n_labeled:,} with an expected answer" if valid.n_cases else "none"
    )
    facts = {
        "contract": f"{valid.name} ({valid.type}){labels}",
        "backends": ", ".join(f"{name}={provider}" for name, provider in valid.backends.items()),
        "cases": f"{valid.dataset}: {counted}" if valid.dataset else counted,
        "evaluators": ", ".join(valid.evaluators),
        "judge": ", ".join(valid.judges),
        "requirements": ", ".join(f"{gate} {limit:g}" for gate, limit in valid.requirements.items()) or "the defaults",
        "warnings": ", ".join(f"{gate} {limit:g}" for gate, limit in valid.warnings.items()),
        "properties": ", ".join(valid.properties),
        "hash": valid.hash,
    }
    yield from (row(title, literal(text)) for title, text in facts.items() if text)
    yield from parts.notices_section(valid.notices)
