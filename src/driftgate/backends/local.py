"""What the backends that run the user's own code share."""

from pathlib import Path
from typing import Any, TypeVar

from driftgate.backends.base import Backend
from driftgate.backends.fingerprint import TooManyFiles, declared_files, fingerprint
from driftgate.contracts.backends import LocalCode

S = TypeVar("S", bound=LocalCode)


class LocalBackend(Backend[S]):
    def code(self) -> tuple[list[Path], list[Path]]:
        """Folders and files with its code, beyond the contract's folder and the project."""
        raise NotImplementedError

    def identity(self) -> list[Any]:
        folders, files = self.code()
        files += declared_files(self.folders[0], self.settings.depends_on)
        try:
            digest = fingerprint([*self.folders, *folders], files)
        except TooManyFiles as error:
            self.uncacheable, digest = str(error), fingerprint([], files)
        return [*super().identity(), digest]
