"""What the commands on traces, manifests, repairs, replays and datasets show in a terminal."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from driftgate.files.json_text import as_text
from driftgate.redaction import REDACTED
from driftgate.render.ansi import literal, paint
from driftgate.render.parts import MAX_LISTED, heading, plural, row
from driftgate.render.tables import minute, short, table

if TYPE_CHECKING:
    from driftgate.agents.policy import Policy
    from driftgate.workspace.datasets import Dataset, DatasetList, DatasetVersion
    from driftgate.workspace.evaluating import EvaluatorsRun
    from driftgate.workspace.evaluators import EvaluatorList, TemplateList
    from driftgate.workspace.importing import ImportReport
    from driftgate.workspace.manifests import ManifestDetail, ManifestDiff, ManifestList, Registered
    from driftgate.workspace.repairs import RepairBatch, RepairPreview
    from driftgate.workspace.replays import ReplayBatch, ReplayTask
    from driftgate.workspace.traces import TraceList

Lines = Iterator[str]


def _extent(shown: int, total: int, noun: str) -> str:
    return paint(plural(total, noun) if shown == total else f"{shown:,} of {plural(total, noun)}", "dim")


def trace_list(page: "TraceList") -> Lines:
    if not page.traces:
        yield "No traces. `driftgate traces import FILE` or `driftgate.init()` in your agent adds some."
        return
    rows = (
        (short(t.id), t.agent_name, t.status, t.quality, t.eval_verdict, minute(t.started_at), t.user_input_preview)
        for t in page.traces
    )
    yield from table(("id", "agent", "status", "quality", "verdict", "started (UTC)", "input"), rows, 44)
    yield _extent(len(page.traces), page.total, "trace")


def import_summary(report: "ImportReport") -> Lines:
    yield (
        ", ".join(
            [f"Imported {plural(report.imported_count, 'trace')}"]
            + ([plural(report.score_count, "score")] if report.score_count else [])
            + ([f"skipped {report.skipped_count:,} already stored"] if report.skipped_count else [])
            + ([f"refused {plural(report.error_count, 'row')}"] if report.error_count else [])
        )
        + "."
    )
    if report.redacted_count:
        rows = plural(report.redacted_count, "row")
        yield literal(f"In {rows}, the value of a credential in your environment became {REDACTED}.")


def registered(done: "Registered") -> Lines:
    verb = "Registered" if done.is_new else "Already registered:"
    label = done.version_label or "manifest"
    yield literal(f"{verb} {done.agent_name} {label} ({done.manifest_status}): {done.manifest_id}")
    if done.opaque_tools:
        yield literal(f"No schema is known for {', '.join(done.opaque_tools)}, so calls to that cannot be validated.")


def manifest_list(page: "ManifestList") -> Lines:
    if not page.manifests:
        yield "No manifests. `driftgate manifests register FILE` adds one."
        return
    rows = (
        (short(m.id), m.agent_name, m.version_label, m.status, m.components_count, minute(m.created_at))
        for m in page.manifests
    )
    yield from table(("id", "agent", "version", "status", "parts", "created (UTC)"), rows)
    yield _extent(len(page.manifests), page.total, "manifest")


def manifest_detail(manifest: "ManifestDetail") -> Lines:
    yield paint(literal(f"{manifest.agent_name} {manifest.version_label or ''} ({manifest.status})"), "bold")
    yield from (row("Id", literal(manifest.id)), row("Hash", literal(manifest.manifest_hash)), "")
    rows = (
        (
            part.component_type,
            part.component_name,
            next(filter(None, map(part.details.get, ("description", "content", "model"))), None),
        )
        for part in manifest.components
    )
    yield from table(("type", "name", "about"), rows)


def manifest_diff(result: "ManifestDiff") -> Lines:
    from driftgate.render.agent_checks import change_lines

    if result.diff is None or not (result.changes or result.diff.changed_surfaces):
        yield result.message or "The manifests do not differ."
        return
    if result.diff.changed_surfaces:
        yield paint("AgentVersion surfaces", "bold")
        rows = ((s.surface, s.change_type, s.severity, "; ".join(s.details)) for s in result.diff.changed_surfaces)
        yield from table(("surface", "change", "severity", "details"), rows)
    if result.changes:
        yield from change_lines(result.changes)


def policy(shown: "Policy") -> Lines:
    yield f"Preset: {shown.preset}"
    for surface, actions in shown.overrides.items():
        yield from (f"  {surface}.{grade}={action}" for grade, action in actions.items())


def repair_preview(preview: "RepairPreview") -> Lines:
    if preview.message:
        yield preview.message
        return
    rows = ((i, r.rule_type, r.component_name, r.confidence, as_text(r.details)) for i, r in enumerate(preview.rules))
    yield from table(("#", "rule", "tool", "confidence", "details"), rows)
    if preview.previews:
        yield from heading("Samples")
    for sample in preview.previews:
        for before, after in zip(sample.before, sample.after, strict=True):
            if before != after:
                yield f"  {short(sample.trace_id)}  - {literal(before.tool_name)} {literal(before.args, 100)}"
                yield f"  {' ' * len(short(sample.trace_id))}  + {literal(after.tool_name)} {literal(after.args, 100)}"
    yield from ("", f"{plural(preview.total_eligible, 'trace')} can be repaired.")


def repair_batch(batch: "RepairBatch") -> Lines:
    if batch.status == "undone":
        yield f"Repair {batch.batch_id} undone: {plural(batch.repaired_count, 'trace')} back to the original."
        return
    skipped = f"; {batch.skipped_count:,} need a rule that was not chosen" if batch.skipped_count else ""
    skipped += f"; {batch.failed_count:,} would still have an invalid call" if batch.failed_count else ""
    done = f"{batch.repaired_count:,} of {plural(batch.total_episodes, 'trace')} repaired"
    yield f"Repair {batch.batch_id} {batch.status}: {done}{skipped}."
    if batch.repaired_count:
        yield paint(
            f"The originals are kept; `driftgate repair undo {short(batch.batch_id)}` goes back to them.", "dim"
        )


def evaluator_list(page: "EvaluatorList") -> Lines:
    if not page.evaluators:
        yield "No evaluators. An agent's own are listed with --agent; `driftgate evaluators add` adds one."
        return
    rows = (
        ("●" if e.enabled else "○", e.name, e.eval_type, e.agent_name or "(workspace)", short(e.id))
        for e in page.evaluators
    )
    yield from table(("", "name", "type", "agent", "id"), rows)


def template_list(page: "TemplateList") -> Lines:
    rows = ((each.name, each.eval_type, each.category, each.description) for each in page.templates)
    yield from table(("name", "type", "category", "description"), rows)


def evaluators_run(run: "EvaluatorsRun") -> Lines:
    if not run.traces_scored:
        yield "Every trace has its scores already; --rescore asks again."
        return
    rows = ((name, tally.passed, tally.failed, tally.errored) for name, tally in run.evaluators.items())
    yield from table(("evaluator", "passed", "failed", "errored"), rows)
    yield from (literal(f"{name}: {t.first_error}", 300) for name, t in run.evaluators.items() if t.first_error)
    yield f"Scored {plural(run.traces_scored, 'trace')}."


def replay_created(batch: "ReplayBatch") -> Lines:
    yield f"Replay batch {batch.id}: {plural(batch.total, 'task')}."
    yield paint(f"Run it with `driftgate replay run {short(batch.id)} --agent-fn MODULE:FUNCTION`.", "dim")


def replay_task(task: "ReplayTask", number: int, total: int) -> str:
    sign = {"pass": "✓", "fail": "✗"}.get(task.eval_verdict or "", "-")
    what = task.reason or task.eval_verdict or "skipped, as no whole input was recorded"
    return f"  {sign} [{number}/{total}] {short(task.trace_id)}: {literal(what, 200)}"


def replay_summary(batch: "ReplayBatch") -> Lines:
    outcomes = Counter(task.outcome for task in batch.tasks)
    yield from heading("Replay Summary")
    for title in ("total", "completed", "passed", "failed", "skipped", *(["pending"] if batch.pending else [])):
        yield row(f"{title.capitalize()}:", f"{getattr(batch, title):,}")
    yield row("Pass rate:", f"{100 * batch.passed // batch.total}%")
    yield row("Outcomes:", f"{outcomes['win']:,} won, {outcomes['loss']:,} lost, {outcomes['tie']:,} tied")
    if failed := [task for task in batch.tasks if task.eval_verdict == "fail"]:
        yield from heading(f"Failed ({len(failed):,})")
        yield from (
            f"  {short(task.trace_id)}  {literal(task.reason or 'failed', 200)}" for task in failed[:MAX_LISTED]
        )


def dataset_list(page: "DatasetList") -> Lines:
    if not page.datasets:
        yield "No datasets. `driftgate datasets create NAME --agent-name AGENT` adds one."
        return
    rows = (
        (short(d.id), d.name, d.dataset_type, d.training_target_agent, d.row_count, d.version_count)
        for d in page.datasets
    )
    yield from table(("id", "name", "type", "agent", "rows", "versions"), rows)
    yield _extent(len(page.datasets), page.total, "dataset")


def dataset_detail(dataset: "Dataset") -> Lines:
    yield literal(f"{dataset.name} ({dataset.dataset_type}, for {dataset.training_target_agent}): {dataset.id}")
    rows = (
        (f"v{v.version_number}", v.id, v.row_count, v.status, short(v.manifest_id), minute(v.created_at))
        for v in dataset.versions
    )
    if dataset.versions:
        yield from table(("version", "id", "rows", "status", "manifest", "created (UTC)"), rows)
    else:
        yield paint(f"No version yet; `driftgate datasets build {short(dataset.id)}` makes one.", "dim")


def dataset_built(version: "DatasetVersion") -> Lines:
    def counts(named: dict[str, int]) -> str:
        return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in named.items() if count) or "none"

    yield f"Built v{version.version_number} ({version.id}): {plural(version.row_count, 'row')}."
    yield row("Splits", counts(version.splits))
    yield row("Repaired", f"{version.repaired_count:,}")
    yield row("Left out", counts(version.left_out))
    yield row("Masked", "not asked for" if version.filters["keep_personal_data"] else counts(version.masked))
