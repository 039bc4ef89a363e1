"""A natural language inference model that runs on this machine and needs no key."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from threading import Lock
from typing import Any, NamedTuple

from driftgate.errors import DriftgateError, describe, missing_extra

_BATCH = 8
_LABELS = ("entail", "neutral", "contradict")


class Inference(NamedTuple):
    entailment: float
    neutral: float
    contradiction: float


class TooLong(DriftgateError):
    """The model cannot read the whole text, and what was cut off could be what is wrong with it."""


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """The libraries' settings are the whole process's, so they are put back."""
    hub = import_module("huggingface_hub").utils.logging
    levels = (logging.get_verbosity(), hub.get_verbosity())
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    hub.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(levels[0])
        hub.set_verbosity(levels[1])
        if had_bars:
            logging.enable_progress_bar()


class NliModel:
    """A Hugging Face model, by name or folder. Call it with (premise, hypothesis) pairs, from any thread."""

    def __init__(self, name: str) -> None:
        try:
            self._torch, transformers = import_module("torch"), import_module("transformers")
        except ImportError as error:
            raise missing_extra("the local judge", "nli") from error
        self.name = name
        self._lock = Lock()
        try:
            with _quiet(transformers.logging):
                config = transformers.AutoConfig.from_pretrained(name)
                self._columns = self._columns_of(config.id2label)
                self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
                self._model = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()
        except (OSError, ValueError) as error:
            raise DriftgateError(f"cannot load the model '{name}': {describe(error).splitlines()[0]}") from error
        self._limit = min(self._tokenizer.model_max_length, getattr(config, "max_position_embeddings", 512))

    def _columns_of(self, labels: dict[int, str]) -> list[int]:
        columns = [column for stem in _LABELS for column, label in labels.items() if label.lower().startswith(stem)]
        if len(columns) != len(_LABELS):
            raise DriftgateError(
                f"'{self.name}' is not an NLI model: its labels are {', '.join(list(labels.values())[:5])}; "
                "expected entailment, neutral and contradiction"
            )
        return columns

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[Inference]:
        with self._lock:
            return [row for start in range(0, len(pairs), _BATCH) for row in self._infer(pairs[start : start + _BATCH])]

    def _infer(self, pairs: Sequence[tuple[str, str]]) -> list[Inference]:
        premises, hypotheses = map(list, zip(*pairs, strict=True))
        # A marker such as </s> in an answer is text, and must not end the premise.
        batch = self._tokenizer(
            premises, hypotheses, padding=True, return_tensors="pt", verbose=False, split_special_tokens=True
        )
        if (length := batch["input_ids"].shape[1]) > self._limit:
            raise TooLong(
                f"the text has {length} tokens and '{self.name}' reads {self._limit}; use a chat model as judge"
            )
        with self._torch.inference_mode():
            chances = self._model(**batch).logits.softmax(-1)[:, self._columns]
        return [Inference(*row) for row in chances.tolist()]
