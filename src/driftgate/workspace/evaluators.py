"""The evaluators that are kept for an agent or for the whole workspace."""

import uuid
from typing import Annotated, Any

import msgspec
from sqlalchemy import Connection, bindparam

from driftgate.agents.scores import Unit
from driftgate.contracts.settings import Block, Reader
from driftgate.errors import DriftgateError, suggest
from driftgate.evaluators.base import Evaluator
from driftgate.evaluators.registry import read_evaluators
from driftgate.files.documents import Document
from driftgate.files.json_text import encode
from driftgate.store.database import Conflict, NotFound, find_row
from driftgate.store.tables import evaluators
from driftgate.workspace.base import Workspace, operation
from driftgate.workspace.templates import ALIASES, TEMPLATES, Category, EvalType, Template

# These read the trace itself, and so have no settings.
OF_THE_TRACE = ("skill_output_check", "tool_args_valid")


class AddEvaluator(msgspec.Struct, kw_only=True):
    """What is left out comes from the template."""

    agent_name: Annotated[str, msgspec.Meta(max_length=255)] | None = None
    template_id: str | None = None
    name: Annotated[str, msgspec.Meta(max_length=255)] | None = None
    eval_type: EvalType | None = None
    category: Category | None = None
    prompt_template: str | None = None
    threshold: Unit | None = None
    display_name: str | None = None
    description: str | None = None
    config: dict[str, Any] | None = None


class StoredEvaluator(msgspec.Struct, kw_only=True):
    id: str
    name: str
    display_name: str
    description: str
    eval_type: EvalType
    category: Category
    template_id: str | None
    prompt_template: str | None
    threshold: float
    config: dict[str, Any]
    agent_name: str | None
    enabled: bool = True


def registry_settings(name: str, config: dict[str, Any]) -> Evaluator:
    """Read as a contract's evaluator is. Only the names of templates come here, so none runs code or reads a file."""
    reader = Reader()
    document = Document("config", {name: config})
    listed = read_evaluators(Block(document.value, document, ()), reader)
    reader.finish()
    return listed[0].settings


def _template(request: AddEvaluator) -> Template:
    if request.template_id:
        name = ALIASES.get(request.template_id, request.template_id)
        if name not in TEMPLATES:
            raise NotFound(f"there is no template '{name}'; {suggest(name, TEMPLATES)}")
        if request.eval_type not in (None, TEMPLATES[name].eval_type):
            raise DriftgateError(f"the template '{name}' is of type {TEMPLATES[name].eval_type}")
        return TEMPLATES[name]
    if request.eval_type == "deterministic":
        raise DriftgateError("a deterministic evaluator needs --template; `evaluators templates` lists them")
    if not (request.name and request.eval_type and request.prompt_template):
        raise DriftgateError("give --template, or all of --name, --type llm_judge and --rubric")
    return Template(request.name, "llm_judge", "quality", "", None, 0.5)


def described(request: AddEvaluator) -> StoredEvaluator:
    template = _template(request)
    if template.eval_type == "deterministic" and request.prompt_template:
        raise DriftgateError(f"'{template.name}' asks no judge, so it takes no rubric")
    if template.eval_type == "deterministic" and template.name not in OF_THE_TRACE:
        if registry_settings(template.name, request.config or {}).needs_expected:
            raise DriftgateError(f"'{template.name}' needs something to look for: --config value=TEXT")
    elif request.config:
        raise DriftgateError(f"'{template.name}' takes no --config")
    name = request.name or template.name
    return StoredEvaluator(
        id=str(uuid.uuid4()),
        name=name,
        display_name=request.display_name or name.replace("_", " ").capitalize(),
        description=request.description or template.description,
        eval_type=template.eval_type,
        category=request.category or template.category,
        template_id=template.name if request.template_id else None,
        prompt_template=request.prompt_template or template.prompt_template,
        threshold=template.threshold if request.threshold is None else request.threshold,
        config=request.config or {},
        agent_name=request.agent_name or None,
    )


@operation("POST", "/evaluators")
def add_evaluator(workspace: Workspace, request: AddEvaluator) -> StoredEvaluator:
    name = (added := described(request)).name
    with workspace.database.write() as connection:
        if any((e.name, e.agent_name) == (name, added.agent_name) for e in evaluators_of(connection, added.agent_name)):
            raise Conflict(f"there is an evaluator named '{name}' already; choose another --name, or remove it")
        row = {"id": added.id, "agent_name": added.agent_name or "", "name": name, "document": encode(added)}
        connection.execute(evaluators.insert().values(row))
    return added


_OF_AN_AGENT = (
    evaluators.select()
    .where((evaluators.c.agent_name == "") | (evaluators.c.agent_name == bindparam("agent")))
    .order_by(evaluators.c.agent_name, evaluators.c.name)
)


def evaluators_of(connection: Connection, agent_name: str | None) -> list[StoredEvaluator]:
    """The workspace's, then the agent's."""
    rows = connection.execute(_OF_AN_AGENT, {"agent": agent_name or ""})
    return [msgspec.json.decode(row.document, type=StoredEvaluator) for row in rows]


class ListEvaluators(msgspec.Struct):
    agent_name: str | None = None


class EvaluatorList(msgspec.Struct):
    evaluators: list[StoredEvaluator]


@operation("GET", "/evaluators")
def list_evaluators(workspace: Workspace, request: ListEvaluators) -> EvaluatorList:
    with workspace.database.read() as connection:
        return EvaluatorList(evaluators_of(connection, request.agent_name))


class EvaluatorId(msgspec.Struct):
    evaluator_id: str


@operation("DELETE", "/evaluators/{evaluator_id}", "admin")
def remove_evaluator(workspace: Workspace, request: EvaluatorId) -> StoredEvaluator:
    """The scores that it gave stay on their traces."""
    with workspace.database.write() as connection:
        row = find_row(connection, evaluators, request.evaluator_id, "evaluator")
        connection.execute(evaluators.delete().where(evaluators.c.id == row.id))
    return msgspec.json.decode(row.document, type=StoredEvaluator)


class ListTemplates(msgspec.Struct):
    pass


class TemplateList(msgspec.Struct):
    templates: list[Template]
    categories: dict[str, list[str]]


@operation("GET", "/evaluators/templates")
def list_templates(workspace: Workspace, request: ListTemplates) -> TemplateList:
    categories: dict[str, list[str]] = {}
    for template in TEMPLATES.values():
        categories.setdefault(template.category, []).append(template.name)
    return TemplateList(list(TEMPLATES.values()), categories)
