"""The transformation of each property."""

from typing import Any

from driftgate.properties import labels, meaning, wording
from driftgate.properties.base import Transformation

TRANSFORMATIONS: dict[str, type[Transformation[Any]]] = {
    "option_order": labels.OptionOrder,
    "label_format": labels.LabelFormat,
    "irrelevant_context": wording.IrrelevantContext,
    "repeated_context": wording.RepeatedContext,
    "whitespace": wording.Whitespace,
    "paraphrase": wording.Paraphrase,
    "inversion": meaning.Inversion,
    "monotonic": meaning.Monotonic,
    "typos": wording.Typos,
    "casing": wording.Casing,
}
ON_LABELS = {"option_order", "label_format"}
