"""The Jinja environment, and what holds for every page that comes out of it."""

import base64
import hashlib
import re
from importlib.resources import files
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from driftgate.render import agent_checks, comparisons, diff, parts, production, properties, regression, run, tables
from driftgate.render.ansi import literal
from driftgate.render.html import cases, impact, text
from driftgate.stats.intervals import wilson

_ASSETS = files(__package__) / "assets"
_STYLE, _SCRIPT = ((_ASSETS / name).read_text("utf-8") for name in ("style.css", "script.js"))
# What `literal` spells out, but for tabs and line ends.
_UNSAFE = re.compile("\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


CONTENT_POLICY = (
    f"default-src 'none'; style-src {_digest(_STYLE)}; script-src {_digest(_SCRIPT)}; img-src data:; "
    "base-uri 'none'; form-action 'self'"
)


class Pages:
    """`packages` hold further templates. A report has no `href`, so the templates leave out their links."""

    def __init__(self, *packages: str, **names: Any) -> None:
        self._environment = environment = jinja2.Environment(
            loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package) for package in (*packages, __package__)]),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        environment.filters.update(
            figure=parts.figure,
            signed=parts.signed,
            plural=parts.plural,
            dollars=parts.dollars,
            short=tables.short,
            minute=tables.minute,
            number="{:,}".format,
            words=lambda name: name.replace("_", " "),
            fields=msgspec.structs.asdict,
            percent=text.percent,
            duration=text.duration,
            line=text.line,
            whole=text.whole,
            headline=text.headline,
            facts=text.facts,
        )
        environment.globals.update(
            style=Markup(_STYLE),
            script=Markup(_SCRIPT),
            content_policy=CONTENT_POLICY,
            differences=text.differences,
            wilson=wilson,
            zip=zip,
            cases=cases,
            impact=impact,
            terminal={
                "run": run,
                "diff": diff,
                "regression": regression,
                "production": production,
                "properties": properties,
                "comparisons": comparisons,
                "agent_checks": agent_checks,
            },
            href=None,
        )
        environment.globals.update(names)

    def compile_all(self) -> None:
        for name in self._environment.list_templates(filter_func=lambda name: not name.startswith("reports/")):
            self._environment.get_template(name)

    def render(self, template: str, **values: Any) -> str:
        """A report may be printed, so nothing is left in it that a terminal or a CI runner would obey."""
        page = _UNSAFE.sub(lambda match: literal(match[0]), self._environment.get_template(template).render(values))
        page = re.sub(r"(?m)^([^\S\n]*):(?=:)", r"\1&#58;", page).replace("##[", "##&#91;")
        return page.encode("utf-8", "backslashreplace").decode()
