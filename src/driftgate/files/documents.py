"""A JSON or YAML file that can say on which line each of its parts stands."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from driftgate.errors import InvalidInput, Problem
from driftgate.files import json_text
from driftgate.files.json_text import KeyPath, dotted
from driftgate.files.text import MAX_FILE_BYTES, TextFile, read_text


class Document:
    """Parsed data and where it came from. `faults` are those that did not stop the parser."""

    def __init__(self, name: str, value: Any, text: str = "") -> None:
        self.name = name
        self.value = value
        self.faults: list[Problem] = []
        self._text = text

    @classmethod
    def parse(cls, file: TextFile) -> "Document":
        name = str(file.path)
        if file.path.suffix.lower() == ".json":
            try:
                value = json_text.parse(file.text, unique_keys=True)
            except json_text.BadJson as error:
                raise InvalidInput.at(name, error.line, f"not valid JSON: {error}") from error
            # JSON is YAML, and so has its lines found the same way, but for escapes that libyaml refuses.
            return cls(name, value, re.sub(r"\\u[dD]", r"\\u0", file.text))

        from driftgate.files import yaml_text

        try:
            tree = yaml_text.Tree(file.text)
        except yaml_text.BadYaml as error:
            raise InvalidInput.at(name, error.line, str(error)) from error
        document = cls(name, tree.value, file.text)
        document.faults = [Problem(name, line, dotted(key), "given twice; remove one") for key, line in tree.repeats]
        return document

    @cached_property
    def _lines(self) -> dict[KeyPath, int]:
        from driftgate.files import yaml_text

        try:
            return yaml_text.Tree(self._text, with_lines=True).lines
        except yaml_text.BadYaml:
            return {}

    def line_of(self, path: KeyPath) -> int | None:
        """The line of a part or, where it is absent, of the nearest part around it."""
        return next((self._lines[path[:end]] for end in range(len(path), -1, -1) if path[:end] in self._lines), None)

    def problem(self, path: KeyPath, message: str) -> Problem:
        return Problem(self.name, self.line_of(path), dotted(path), message)


def read_data(path: Path, limit: int = MAX_FILE_BYTES) -> Any:
    """A JSON or YAML file as JSON's types. Any fault in it is refused."""
    document = Document.parse(read_text(path, limit))
    if document.faults:
        raise InvalidInput(document.faults)
    return json_text.plain(document.value)
