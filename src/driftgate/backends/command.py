"""Any program that reads one JSON request a line and prints one JSON reply a line."""

import asyncio
import contextlib
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

from driftgate.backends import wire
from driftgate.backends.local import LocalBackend
from driftgate.contracts import under_test
from driftgate.contracts.answers import Answer, Request
from driftgate.contracts.backends import CommandSettings
from driftgate.errors import BackendError, DriftgateError, InvalidResponse
from driftgate.files import json_text

MAX_LINE_BYTES = 64_000_000
_EXIT_GRACE_S = 1.0
_STDERR_TAIL_BYTES = 4000


class _Process:
    """One copy of the program. It has at most one request at a time, so its next line is that request's reply."""

    def __init__(self) -> None:
        self.answered = 0
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115

    async def start(self, command: list[str], folder: Path, *, is_under_test: bool) -> None:
        environment = {"PYTHONIOENCODING": "utf-8"} | dict(os.environ) | {"PYTHONUNBUFFERED": "1"}
        if is_under_test:
            environment |= under_test.environment()
        pipe = asyncio.subprocess.PIPE
        try:
            self._process = await asyncio.create_subprocess_exec(
                *command,
                stdin=pipe,
                stdout=pipe,
                stderr=self._stderr,
                cwd=folder,
                env=environment,
                limit=MAX_LINE_BYTES,
                start_new_session=True,
            )
        except OSError as error:
            raise DriftgateError(f"cannot start '{command[0]}': {error.strerror}") from error
        assert self._process.stdin and self._process.stdout
        self._stdin, self._stdout = self._process.stdin, self._process.stdout

    async def exchange(self, request: bytes) -> bytes:
        """The reply, or nothing if the program has ended."""
        with contextlib.suppress(ConnectionError, RuntimeError):
            self._stdin.write(request + b"\n")
            await self._stdin.drain()
        return await self._next_line()

    async def _next_line(self) -> bytes:
        try:
            while (line := await self._stdout.readline()).isspace():
                pass
        except ValueError as error:
            raise InvalidResponse(f"the reply is larger than the limit of {MAX_LINE_BYTES:,} bytes") from error
        return line

    async def failure(self) -> BackendError | None:
        """Why it ended without a reply. None for a program that answers once and then exits."""
        if (code := await self._process.wait()) == 0 and self.answered:
            return None
        self._stderr.seek(max(0, self._stderr.seek(0, os.SEEK_END) - _STDERR_TAIL_BYTES))
        last_words = " | ".join(self._stderr.read().decode("utf-8", "replace").strip().splitlines()[-3:])
        return BackendError(f"the command ended with exit code {code} and no reply. {last_words}".strip(), retry=True)

    async def finish(self) -> bytes:
        """End its input, and return the next line that it prints after that."""
        self._stdin.close()
        try:
            async with asyncio.timeout(_EXIT_GRACE_S):
                return await self._next_line()
        except TimeoutError:
            return b""
        finally:
            await self.kill()

    async def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)
        self._stderr.close()
        self._stdin.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _EXIT_GRACE_S)


class CommandBackend(LocalBackend[CommandSettings]):
    timeout_advice = "the program must print and flush one line for each line it reads, without waiting for the end"

    async def open(self) -> None:
        program = self.settings.command[0]
        is_path = Path(program).name != program
        if not shutil.which(self.folders[0] / program if is_path else program):
            raise DriftgateError(f"cannot start '{program}': no such program, or it is not executable")
        self._idle: list[_Process] = []

    def details(self) -> dict[str, Any]:
        return {"command": self.settings.command}

    def code(self) -> tuple[list[Path], list[Path]]:
        # Other arguments may be files that the program writes to.
        named = [self.folders[0] / part for part in self.settings.command[:2] if len(part) < 255]
        return [], [Path(shutil.which(self.settings.command[0]) or ""), *named]

    async def ask(self, request: Request) -> Answer:
        question = json_text.encode(wire.question(request, self.decision, self.model, request.labels))
        while True:
            process = self._idle.pop() if self._idle else await self._start()
            try:
                if line := await process.exchange(question):
                    reply = _parsed(line, request)
                    answer = None if reply.get("error") else wire.read_reply(reply, self.decision)
                    break
                if failure := await process.failure():
                    raise failure
            except BaseException:
                # Its next line might be the reply to this request, and be taken for that of another.
                await process.kill()
                raise
            await process.kill()
        process.answered += 1
        self._idle.append(process)
        if answer is None:
            raise BackendError(json_text.as_text(reply["error"]))
        return answer

    async def _start(self) -> _Process:
        process = _Process()
        await process.start(self.settings.command, self.folders[0], is_under_test=self.is_under_test)
        return process

    async def close(self) -> None:
        for line in await asyncio.gather(*(process.finish() for process in self._idle)):
            if b'"output"' in line or b'"probabilities"' in line:
                raise DriftgateError("the command printed more replies than it was asked for, so none can be trusted")


def _parsed(line: bytes, request: Request) -> dict[str, Any]:
    text = line.decode("utf-8-sig", "replace").strip()
    try:
        reply = json_text.parse(text)
    except json_text.BadJson:
        reply = None
    if type(reply) is not dict:
        raise InvalidResponse(f"the command printed {json_text.preview(text)}, not a JSON object; send logs to stderr")
    if reply.get("case_id", request.case.id) != request.case.id:
        raise InvalidResponse(f"the reply is for case {json_text.preview(reply['case_id'])}")
    return reply
