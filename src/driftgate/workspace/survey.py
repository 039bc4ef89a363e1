"""Grading many stored traces against one manifest, reading no more of each than its grade depends on."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import msgspec
from sqlalchemy import BigInteger, ColumnElement, Connection, bindparam, func, null, select

from driftgate.agents.calls import Call
from driftgate.agents.changes import Transition
from driftgate.agents.grading import IMPACTS, UNTOUCHED, VERDICTS, Graded, Grader, Impact, Verdict
from driftgate.agents.manifests import Manifest
from driftgate.agents.policy import Policy
from driftgate.agents.reports import GradedTrace
from driftgate.agents.shapes import Shape
from driftgate.agents.traces import read_trace
from driftgate.store.bodies import Unpacker
from driftgate.store.catalog import Catalog
from driftgate.store.database import streamed
from driftgate.store.tables import bodies, revisions, shapes, traces
from driftgate.store.traces import calls_in, shape_in

MAX_LISTED = 1000
MAX_EXAMPLES = 5
AFFECTED = ("medium", "high")
Condition = ColumnElement[bool]
Newest = Annotated[int, msgspec.Meta(ge=1, le=10_000)]
NOT_TESTS = shapes.c.source_type.not_in(("evaluation", "test"))
_BODY = select(bodies.c.body).where(bodies.c.seq == bindparam("seq"))


class Listed(NamedTuple):
    worst: list[GradedTrace]
    # A few for each change that affects any, as the worst may all share one cause.
    examples: list[GradedTrace]


class Member(msgspec.Struct, gc=False):
    """A trace of the population. `row` is its row of `traces`."""

    row: Any
    shape: Shape
    grader: Grader
    calls: list[Call]
    graded: Graded

    def listed(self) -> GradedTrace:
        graded = self.graded
        return GradedTrace(
            self.row.id, graded.impact, graded.verdict, graded.flagged, self.row.quality, graded.findings
        )


class Survey:
    """`old` stands for the source of traces that have none. With `as_recorded`, repairs are not taken into account."""

    def __init__(
        self,
        connection: Connection,
        catalog: Catalog,
        old: Manifest,
        new: Manifest,
        policy: Policy,
        *,
        as_recorded: bool = False,
        ignored: Collection[str] = (),
    ) -> None:
        self.old, self.new = old, new
        self.unpacker = Unpacker(connection)
        self._connection, self._catalog, self._policy, self._ignored = connection, catalog, policy, ignored
        self._graders: dict[str, Grader] = {}
        self._read_shapes: dict[int, Shape] = {}
        self._of_shape: list[Condition] = [shapes.c.agent_name == catalog.agent_name]
        self._of_trace: list[Condition] = []
        self._newest: Sequence[int] = ()
        self._tables: Any = traces
        self._repair: Any = null()
        to_new = revisions.c.target_id == new.id
        self._has_repairs = not as_recorded and bool(connection.scalar(select(revisions.c.seq).where(to_new).limit(1)))
        if self._has_repairs:
            self._tables = traces.outerjoin(revisions, (revisions.c.seq == traces.c.seq) & to_new)
            self._repair = revisions.c.target_id

    def only_shapes(self, *conditions: Condition) -> "Survey":
        self._of_shape += conditions
        return self

    def only_traces(self, *conditions: Condition) -> "Survey":
        self._of_trace += conditions
        return self

    def only_newest(self, limit: int | None) -> "Survey":
        """The latest arrivals among those that the earlier conditions leave."""
        if limit and self._connection.scalar(self._query(traces.c.seq).offset(limit).limit(1)):
            # The sum keeps the database from reading all of the agent's index, only to sort it.
            of_agent = (traces.c.shape_id + 0).in_(select(shapes.c.id).where(*self._of_shape))
            query = select(traces.c.seq).where(of_agent, *self._of_trace).order_by(traces.c.seq.desc())
            self._newest = self._connection.scalars(query.limit(limit)).all()
            self.only_traces(traces.c.seq.in_(self._newest))
        return self

    def not_from_new(self) -> "Survey":
        return self.only_shapes(shapes.c.source_id.is_distinct_from(self.new.id))

    def grader(self, source_id: str | None = None) -> Grader:
        key = source_id or self.old.id
        if key not in self._graders:
            source = self.old if key == self.old.id else self._catalog.get(key)
            self._graders[key] = Grader(Transition(source, self.new), self._policy, self._catalog.get, self._ignored)
        return self._graders[key]

    @cached_property
    def _shapes(self) -> dict[int, Shape]:
        return self._shapes_where(*self._of_shape)

    def _shapes_where(self, *conditions: Condition) -> dict[int, Shape]:
        rows = self._connection.execute(select(shapes.c.id, shapes.c.document).where(*conditions))
        self._read_shapes |= (found := {row.id: shape_in(row.document) for row in rows})
        return found

    def _whose_shape(self, fits: Callable[[Shape], bool]) -> Condition:
        ids = [shape_id for shape_id, shape in self._shapes.items() if fits(shape)]
        # Written into the statement, as there may be more than it could take as parameters.
        return traces.c.shape_id.in_(bindparam(None, ids, BigInteger, expanding=True, literal_execute=True))

    def calling(self, tools: set[str]) -> Condition:
        """Holds for the traces that called any of these tools."""
        return self._whose_shape(lambda shape: not tools.isdisjoint(shape.tools))

    def may_be(self, is_wanted: Callable[[Graded], bool]) -> Condition:
        """Rules out the traces whose shape alone shows that they are not so, unless a repair has changed that."""

        def may_be_wanted(shape: Shape) -> bool:
            grader = self.grader(shape.source_id)
            return grader.needs_calls(shape) or grader.needs_trace(shape) or is_wanted(grader.grade(shape))

        return self._whose_shape(may_be_wanted)

    def graded_so(self, is_wanted: Callable[[Graded], bool], *, with_body: bool = False) -> Iterator[Member]:
        """As `members`, of which it reads as few as it can."""
        narrowed = () if is_wanted(UNTOUCHED) else [self.may_be(is_wanted)]
        return (each for each in self.members(*narrowed, with_body=with_body) if is_wanted(each.graded))

    def has_a_trace(self, fits: Callable[[Shape], bool]) -> bool:
        query = self._query(traces.c.seq).where(self._whose_shape(fits))
        return self._connection.execute(query.limit(1)).first() is not None

    def _query(self, *columns: Any, shape_id: int | None = None) -> Any:
        of_agent = traces.c.shape_id.in_(select(shapes.c.id).where(*self._of_shape))
        wanted = of_agent if shape_id is None else traces.c.shape_id == shape_id
        return select(*columns).select_from(self._tables).where(wanted, *self._of_trace)

    def document(self, seq: int) -> dict[str, Any]:
        return self.unpacker.document(self._connection.execute(_BODY, {"seq": seq}).scalar_one())

    def members(self, *conditions: Condition, with_body: bool = False) -> Iterator[Member]:
        """In order of start, then id. `with_body` adds `row.body`."""
        order = self._query(traces.c.seq).where(*conditions).order_by(traces.c.started_at, traces.c.id)
        # The order is found first and by itself, so that the database never sorts bodies.
        with self._connection.execute(order.execution_options(yield_per=500)) as result:
            for page in result.scalars().partitions():
                found = {member.row.seq: member for member in self.members_at(page, with_body)}
                yield from map(found.__getitem__, page)

    def members_at(self, seqs: Collection[int], with_body: bool = False) -> Iterator[Member]:
        query = select(traces, self._repair.label("repair")).select_from(self._tables).where(traces.c.seq.in_(seqs))
        if with_body:
            query = query.add_columns(bodies.c.body).join(bodies, bodies.c.seq == traces.c.seq)
        rows = self._connection.execute(query).all()
        if unread := {row.shape_id for row in rows} - self._read_shapes.keys():
            self._shapes_where(shapes.c.id.in_(unread))
        for row in rows:
            shape = self._read_shapes[row.shape_id]
            calls = calls_in(row.calls)
            grader, trace = self.grader(shape.source_id), None
            if grader.needs_trace(shape):
                trace = read_trace(self.unpacker.document(row.body) if with_body else self.document(row.seq))
            graded = UNTOUCHED if row.repair else grader.grade(shape, calls, trace)
            yield Member(row, shape, grader, calls, graded)

    def count(self, add: Callable[[Graded, str | None, int], None], *, by_impact: bool) -> Listed:
        """Tell `add` of each grade, with the quality verdict and number of its traces."""
        worst = _Worst(by_impact)
        for graded, quality, count, traces_with_it in self._grades():
            add(graded, quality, count)
            worst.add(graded, traces_with_it)
        seqs, examples = worst.seqs(self._connection), worst.examples(self._connection)
        found = {member.row.seq: member.listed() for member in self.members_at({*seqs, *examples})}
        return Listed([found[seq] for seq in seqs], [found[seq] for seq in examples])

    def count_affected(self, *conditions: Condition) -> int:
        return sum(count for graded, _, count, _ in self._grades(*conditions) if graded.impact in AFFECTED)

    def _grades(self, *conditions: Condition) -> Iterator[tuple[Graded, str | None, int, Any]]:
        """Each with its quality verdict, its number of traces, and the one trace or a query for them all."""
        if self._newest and not conditions:
            yield from ((each.graded, each.row.quality, 1, each.row.seq) for each in self.members_at(self._newest))
            return
        keys = [traces.c.shape_id, traces.c.quality, *([self._repair] if self._has_repairs else [])]
        counted = self._query(traces.c.shape_id, traces.c.quality, self._repair, func.count()).group_by(*keys)
        counted = counted.where(*conditions).order_by(*(key.nulls_first() for key in keys))
        for shape_id, quality, repair, count in self._connection.execute(counted).all():
            shape = self._shapes[shape_id]
            grader = self.grader(shape.source_id)
            group = self._query(traces.c.seq, shape_id=shape_id).where(traces.c.quality == quality, *conditions)
            group = group.order_by(traces.c.started_at, traces.c.seq)
            if self._has_repairs:
                group = group.where(self._repair == repair)
            if repair or not (grader.needs_calls(shape) or grader.needs_trace(shape)):
                yield UNTOUCHED if repair else grader.grade(shape), quality, count, group
            else:
                for seq, graded in self._one_by_one(group, shape, grader):
                    yield graded, quality, 1, seq

    def _one_by_one(self, group: Any, shape: Shape, grader: Grader) -> Iterator[tuple[int, Graded]]:
        if grader.needs_trace(shape):
            query = group.add_columns(traces.c.calls, bodies.c.body).join(bodies, bodies.c.seq == traces.c.seq)
            for seq, calls, body in streamed(self._connection, query):
                yield seq, grader.grade(shape, calls_in(calls), read_trace(self.unpacker.document(body)))
        else:
            for seq, calls in streamed(self._connection, group.add_columns(traces.c.calls)):
                yield seq, grader.grade(shape, calls_in(calls))


class _Worst:
    """The first traces of each grade, as numbers or as queries that are run only if a list has room for them."""

    def __init__(self, by_impact: bool) -> None:
        self._by_impact = by_impact
        self._by_grade: dict[tuple[Impact, Verdict, bool], list[Any]] = {}
        self._by_cause: dict[tuple[str, str, str | None, Impact], list[Any]] = {}

    def add(self, graded: Graded, traces_with_it: Any) -> None:
        kept = self._by_grade.setdefault((graded.impact, graded.verdict, graded.flagged), [])
        if len(kept) < MAX_LISTED:
            kept.append(traces_with_it)
        if graded.impact in AFFECTED:
            for each in graded.findings:
                kept = self._by_cause.setdefault((each.change, each.component, each.change_path, each.impact), [])
                if len(kept) < MAX_EXAMPLES and each.impact in AFFECTED:
                    kept.append(traces_with_it)

    def _rank(self, grade: tuple[Impact, Verdict, bool]) -> tuple[int, ...]:
        impact, verdict = IMPACTS.index(grade[0]), VERDICTS.index(grade[1])
        return (impact, verdict, grade[2]) if self._by_impact else (verdict, grade[2], impact)

    def seqs(self, connection: Connection) -> list[int]:
        grades = sorted(self._by_grade, key=self._rank, reverse=True)
        return _first(connection, [entry for grade in grades for entry in self._by_grade[grade]], MAX_LISTED)

    def examples(self, connection: Connection) -> list[int]:
        """One for each cause, worst cause first; then a second for each, and so on."""
        causes = sorted(self._by_cause, key=lambda cause: cause[3] != "high")
        found = [_first(connection, self._by_cause[cause], MAX_EXAMPLES) for cause in causes]
        in_turn = (seq for turn in itertools.zip_longest(*found) for seq in turn if seq is not None)
        return list(dict.fromkeys(in_turn))[:MAX_LISTED]


def _first(connection: Connection, entries: list[Any], limit: int) -> list[int]:
    seqs: list[int] = []
    for entry in entries:
        if room := limit - len(seqs):
            seqs += [entry] if isinstance(entry, int) else connection.scalars(entry.limit(room))
    return seqs


def against_active(connection: Connection, agent_name: str, policy: Policy, *of_shapes: Condition) -> Survey | None:
    """The conditions say which shapes will be graded, as all that was observed is read only if one needs it."""
    catalog = Catalog(connection, agent_name)
    if catalog.active is None:
        return None
    active = catalog.get(catalog.active.id)
    lacks_source = connection.scalar(select(shapes.c.id).where(*of_shapes, shapes.c.source_id.is_(None)).limit(1))
    return Survey(connection, catalog, active if lacks_source is None else catalog.merged() or active, active, policy)
