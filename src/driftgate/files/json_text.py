"""JSON in and out. Lone surrogates, which UTF-8 cannot hold, are spelt out as text here and nowhere else."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec

MAX_DEPTH = 100
_BASES: dict[type, Callable[[Any], Any]] = {str: str.__str__, float: float, int: int, Mapping: dict}
_ESCAPE = re.compile(r"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE)

KeyPath = tuple[str | int, ...]


def dotted(path: KeyPath) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


class Spelled:
    """A YAML scalar such as `1.10` or `True`: `text` where text is wanted, `value` elsewhere."""

    __slots__ = ("text", "value")

    def __init__(self, text: str, value: float | bool) -> None:
        self.text = text
        self.value = value


class BadJson(ValueError):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def _builtin(value: Any) -> Any:
    if isinstance(value, Spelled):
        return value.value
    for kind, build in _BASES.items():
        if isinstance(value, kind):
            return build(value)
    for method in ("model_dump", "tolist"):  # pydantic; NumPy and PyTorch
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"a value of type {type(value).__name__} is not text or JSON")


_encode = msgspec.json.Encoder(enc_hook=_builtin).encode
_encode_sorted = msgspec.json.Encoder(enc_hook=_builtin, order="sorted").encode
_decode = msgspec.json.Decoder().decode


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON-like data with `change` applied to every key and string."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_strings(key, change): map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    return value


def spell_surrogates(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()


def encode(value: Any, *, sort_keys: bool = False) -> bytes:
    encoder = _encode_sorted if sort_keys else _encode
    try:
        return encoder(value)
    except UnicodeEncodeError:
        return encoder(map_strings(msgspec.to_builtins(value, enc_hook=_builtin), spell_surrogates))


def indent(data: bytes) -> bytes:
    return msgspec.json.format(data, indent=2)


def plain(value: Any) -> Any:
    """A copy of `value` made of JSON's types alone, as it will be stored."""
    return _decode(encode(value))


def plain_exactly(value: Any) -> Any:
    """As `plain`, but NaN or infinity, which would turn into null, is a `TypeError`."""
    data = encode(value)
    if b"null" in data:
        for path, number in _non_finite(msgspec.to_builtins(value, enc_hook=_builtin), ()):
            raise TypeError(f"{number} at {dotted(path)} is not a number that JSON can hold")
    return _decode(data)


def _non_finite(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, float]]:
    if isinstance(value, float) and not math.isfinite(value):
        yield path, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _non_finite(item, (*path, key))


def as_text(value: Any) -> str:
    """Text as it is, a YAML scalar as it was written, anything else as JSON."""
    if isinstance(value, str):
        return value
    return value.text if isinstance(value, Spelled) else msgspec.json.format(encode(value), indent=0).decode()


def preview(value: Any, width: int = 60) -> str:
    """A short, quoted form of a value, for messages."""
    text = encode(value).decode() if isinstance(value, str) else as_text(value)
    return text if len(text) <= width else text[: width - 1] + "…"


def parse(source: str | bytes, *, unique_keys: bool = False) -> Any:
    """The value of a JSON text, or `BadJson` saying where it goes wrong."""
    try:
        value = _decode(source)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        source = source if isinstance(source, str) else source.decode("utf-8", "replace")
        try:
            value = _decode(_ESCAPE.sub(lambda match: "\\" + match[0] if match[1] else match[0], source))
        except (msgspec.DecodeError, RecursionError) as error:
            _find_fault(source)
            raise BadJson(str(error)) from error
    if unique_keys and isinstance(source, str):
        # A repeated key loses a colon when the value is written back, so most texts need no closer look.
        written = _encode(value)
        if written.count(b":") != source.count(":"):
            _find_fault(source)
    if len(source) > 2 * MAX_DEPTH and _openers(source) > MAX_DEPTH:
        _refuse_deep(value)
    return value


def _openers(source: str | bytes) -> int:
    if isinstance(source, str):
        return source.count("{") + source.count("[")
    # Several times faster than `count`, which looks at a byte at a time.
    return len(source) - len(source.replace(b"{", b"").replace(b"[", b""))


def _refuse_deep(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = (item.values() if type(item) is dict else item for item in level if type(item) in (dict, list))
        if not (level := [child for children in containers for child in children]):
            return
    raise BadJson(f"nested more than {MAX_DEPTH} levels deep")


def _find_fault(text: str) -> None:
    """Read the text again with the standard parser, which is slow but says what is wrong."""

    def fault(pattern: str, message: str, occurrence: int) -> BadJson:
        places = [match.start() for match in re.finditer(pattern, text)]
        return BadJson(message, text.count("\n", 0, places[-1]) + 1 if len(places) == occurrence else None)

    def refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise fault(rf'"{re.escape(key)}"\s*:', f"the key '{key}' is given twice; remove one", 2)
            seen.add(key)

    def refuse_constant(name: str) -> None:
        raise fault(name, f"{name} is not a JSON value; write null or a number", 1)

    try:
        json.loads(text, object_pairs_hook=refuse_repeats, parse_constant=refuse_constant)
    except json.JSONDecodeError as error:
        near = text[max(error.pos - 12, error.pos - error.colno + 1) : error.pos + 20].partition("\n")[0]
        message = f"{error.msg.removesuffix(' at').lower()} at column {error.colno}"
        raise BadJson(message + (f", near {near!r}" if near else ""), error.lineno) from error
    except RecursionError as error:
        raise BadJson(f"nested more than {MAX_DEPTH} levels deep") from error
    except BadJson:
        raise
    except ValueError as error:
        raise BadJson("a number is too long") from error


def unfence(text: str) -> str:
    """The inside of a Markdown code fence that is the whole text; any other text as it is."""
    trimmed = text.strip()
    if len(trimmed) >= 6 and trimmed.startswith("```") and trimmed.endswith("```"):
        return re.sub(r"^[A-Za-z]*\s", "", trimmed[3:-3])
    return text
