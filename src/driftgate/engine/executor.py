"""Where work is done: in this process, or on the workers of a Ray cluster. Callers cannot tell which."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext
from pathlib import Path
from typing import Annotated, ClassVar, TypeVar

import msgspec
from msgspec import Meta

from driftgate.contracts.contract import MAX_CONCURRENCY
from driftgate.engine.watcher import Watcher
from driftgate.errors import BackendError, DriftgateError, missing_extra


class Placement(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`--ray`, and the options that go with it."""

    ray: Annotated[str, Meta(min_length=1)] | None = None
    workers: Annotated[int, Meta(ge=1, le=MAX_CONCURRENCY)] | None = None
    num_cpus: Annotated[float, Meta(ge=0.01, le=1024)] | None = None
    num_gpus: Annotated[float, Meta(ge=0, le=1024)] | None = None
    worker_env: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.ray is None:
            for name in Placement.__struct_fields__[1:]:
                if getattr(self, name) not in (None, ()):
                    raise DriftgateError(f"--{name.replace('_', '-')} is for Ray's workers; add --ray")
        if self.ray is not None and not self.ray.strip():
            raise DriftgateError("--ray is empty; give a cluster's address, or `local`")


class Service:
    """Work that can be done anywhere: loaded once in a process, and then called.

    It is pickled before it is opened. A method to call is awaitable, and takes at most one argument.
    """

    # Methods whose caller must hear of each `WorkerLost`. A lost call to any other is simply made again.
    paid_for: ClassVar[tuple[str, ...]] = ()
    # Where its code and files are. On a worker, these name the copies.
    folders: Sequence[Path] = ()

    def variables(self) -> Iterable[str]:
        """The environment variables that it reads."""
        return ()

    async def open(self) -> None:
        pass

    async def close(self) -> None:
        pass


S = TypeVar("S", bound=Service)


class WorkerLost(BackendError):
    """The worker died with this call. Unless that is final, make it again with the very same argument."""

    def __init__(self, *, is_final: bool) -> None:
        message = "each worker that took this up died; it may crash the process, or need more memory than there is"
        super().__init__(message, kind="worker_died")
        self.is_final = is_final


class Executor:
    """Does the work in this process. What it opens is closed with `stack`."""

    def __init__(self, stack: AsyncExitStack) -> None:
        self.stack = stack
        # Called when an answer holds a credential that this process did not know to be one.
        self.on_new_secret: list[Callable[[], None]] = []

    async def host(self, service: S) -> S:
        """The service, open and ready to be called."""
        await service.open()
        self.stack.push_async_callback(service.close)
        return service

    def window(self, concurrency: int) -> int:
        """How many calls to have under way, of a kind that only computes and so needs no limit."""
        return concurrency


def one_connection(placement: Placement) -> AbstractContextManager[None]:
    """Around several executors, so that Ray is started, and the project sent, only once."""
    if placement.ray is None:
        return nullcontext()
    from driftgate.engine.cluster.connection import connection

    return connection.held()


async def executor_for(
    placement: Placement, root: Path | None, concurrency: int, watcher: Watcher, stack: AsyncExitStack
) -> Executor:
    """`root` is the folder with the project's code, if the work needs any."""
    if placement.ray is None:
        return Executor(stack)
    from importlib.util import find_spec

    if not find_spec("ray"):
        raise missing_extra("--ray", "ray")
    from driftgate.engine.cluster.executor import RayExecutor

    executor = RayExecutor(placement, root, concurrency, watcher, stack)
    await executor.start()
    return executor
