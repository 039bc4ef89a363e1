"""How a run tells whoever is waiting what it is doing."""


class Watcher:
    """Hears of progress and does nothing; the command line has one that shows it."""

    def begin(self, task: str, total: int) -> None:
        pass

    def advance(self) -> None:
        pass

    def end(self) -> None:
        pass

    def say(self, message: str) -> None:
        pass
