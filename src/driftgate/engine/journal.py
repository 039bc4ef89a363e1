"""Answers of a run that has not finished, written as they arrive so that no kill loses one."""

import time
from io import FileIO
from pathlib import Path

import msgspec

from driftgate.contracts.answers import Reply
from driftgate.errors import DriftgateError
from driftgate.files.json_text import encode

_decode_entry = msgspec.json.Decoder(tuple[str, Reply]).decode


class Journal:
    """One line for each answer: `[request key, reply]`.

    Runs of the same job share a `slot`, and each has a file of its own. A run that starts afresh therefore
    destroys nothing until it has finished, and two at once do not meet.
    """

    def __init__(self, folder: Path, slot: str, run_id: str) -> None:
        self.written = 0
        self._pattern = f"{slot}.*.journal"
        self._path = folder / f"{slot}.{run_id}.journal"
        self._started = time.time()
        self._file: FileIO | None = None

    def others(self) -> list[Path]:
        return sorted(path for path in self._path.parent.glob(self._pattern) if path != self._path)

    def recover(self) -> dict[str, Reply]:
        replies = {}
        for path in self.others():
            for line in path.read_bytes().split(b"\n"):
                try:
                    key, reply = _decode_entry(line)
                except (msgspec.DecodeError, UnicodeError):
                    # The line that was being written at the kill.
                    continue
                replies[key] = reply
        return replies

    def append(self, key: str, reply: Reply) -> None:
        line = encode((key, reply)) + b"\n"
        try:
            self._file = self._file or FileIO(self._path, "a")
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            raise DriftgateError(f"cannot keep answers in {self._path}: {error.strerror}") from error
        self.written += 1

    def close(self) -> None:
        if self._file:
            self._file.close()

    def discard(self) -> None:
        """Once the run is stored. A journal that was written to meanwhile belongs to a run that is still going."""
        for path in self.others():
            try:
                if path.stat().st_mtime < self._started:
                    path.unlink()
            except FileNotFoundError:
                continue
        self._path.unlink(missing_ok=True)
