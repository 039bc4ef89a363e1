"""Which of a job's cases a run takes: by tag, and then by shard."""

from driftgate.errors import DriftgateError, suggest
from driftgate.project.job import Job
from driftgate.project.session import Session
from driftgate.runs.record import Shard
from driftgate.runs.shards import ids_hash, part_of


class Selection:
    def __init__(self, session: Session) -> None:
        job, options = session.job, session.options
        self._session = session
        self._of_all_shards = job.cases_tagged(options.tags)
        self.cases = part_of(self._of_all_shards, *options.part) if options.part else self._of_all_shards
        # Even all shards together would not cover the contract's own cases.
        self.is_partial = job.has_other_cases or bool(options.tags)

    async def shard(self) -> Shard | None:
        """Ask once every backend of the run is open."""
        session, cases = self._session, self._of_all_shards
        if not (part := session.options.part):
            return None
        ids = ids_hash(case.id for case in cases)
        backends = await session.backends_hash()
        return Shard(*part, len(cases), ids, backends, self.is_partial, session.notices)


def require_tags(wanted: tuple[str, ...], jobs: list[Job]) -> None:
    """Each tag must select something, or a misspelt one would leave its cases out unseen."""
    for tag in wanted:
        if not any(job.cases_tagged((tag,)) for job in jobs):
            present = {each for job in jobs for case in job.dataset.cases for each in case.tags}
            advice = suggest(tag, sorted(present)) if present else "no case has tags"
            raise DriftgateError(f"nothing was measured: no case is tagged {tag!r}; {advice}")
