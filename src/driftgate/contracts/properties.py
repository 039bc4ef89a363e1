"""Settings of the metamorphic properties: changes to an input that should not change the answer."""

from typing import Annotated, Any, ClassVar, Literal, get_args

from msgspec import Meta, field

from driftgate.contracts.settings import Count, Faults, Label, NonNegative, Probability, Settings, Text

Samples = Annotated[int, Meta(ge=1, le=100)]
FewSamples = Annotated[int, Meta(ge=1, le=20)]
Fragments = Annotated[list[Text], Meta(min_length=1)]
Style = Literal["upper", "lower", "capitalized", "lettered", "numbered", "quoted", "bracketed"]
Relation = Literal["invariant", "swapped", "monotonic"]
LetterCase = Literal["upper", "lower", "title"]
TOLERANCES = ("max_tv_distance", "max_js_divergence", "max_abs_delta", "max_confidence_delta")


class Fuzz(Settings, frozen=True):
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    text_field: Text | None = None
    minimize: bool = True
    max_minimize_calls: Annotated[int, Meta(ge=0, le=1000)] = 32
    max_shrink_calls: Annotated[int, Meta(ge=0, le=1000)] = 100
    max_shrunk_pairs: Count = 20


class Property(Settings, frozen=True, kw_only=True):
    # The kinds of contract that the property applies to.
    kinds: ClassVar[tuple[str, ...]] = ("choice", "noul", "score", "text")
    relation: ClassVar[Relation] = "invariant"
    enabled: bool = True
    level: Literal["requirement", "warning"] = "requirement"
    max_flip_rate: Probability | None = None
    max_violation_rate: Probability = 0.0
    max_error_rate: Probability | None = None
    min_coverage: Probability | None = None

    def tolerances(self) -> list[tuple[str, float]]:
        """The limits on one pair that are set, by the field of its comparison."""
        fields = ("tv_distance", "js_divergence", "max_abs_delta", "confidence_delta")
        limits = (getattr(self, key, None) for key in TOLERANCES)
        return [(name, limit) for name, limit in zip(fields, limits, strict=True) if limit is not None]


class Invariance(Property, frozen=True, kw_only=True):
    max_tv_distance: Probability | None = None
    max_js_divergence: Probability | None = None
    max_abs_delta: Probability | None = None
    max_confidence_delta: Probability | None = None

    def faults(self) -> Faults:
        if self.enabled and self.max_flip_rate is None and not self.tolerances():
            yield "", f"checks nothing; set max_flip_rate or one of {', '.join(TOLERANCES)}"


class OptionOrder(Invariance, frozen=True, kw_only=True):
    kinds = ("choice", "noul")
    samples: Samples = 3


class LabelFormat(Invariance, frozen=True, kw_only=True):
    kinds = ("choice", "noul", "score")
    samples: Samples = 2
    styles: list[Style] = field(default_factory=lambda: list(get_args(Style)))
    aliases: dict[str, Annotated[list[Label], Meta(min_length=1)]] = {}


class IrrelevantContext(Invariance, frozen=True, kw_only=True):
    samples: Samples = 2
    insertions: Annotated[int, Meta(ge=1, le=10)] = 1
    fragments: Fragments | None = None


class RepeatedContext(Invariance, frozen=True, kw_only=True):
    samples: Samples = 1
    repeats: Annotated[int, Meta(ge=2, le=20)] = 3
    fragments: Fragments | None = None


class Whitespace(Invariance, frozen=True, kw_only=True):
    samples: Samples = 2
    edits: Annotated[int, Meta(ge=1, le=20)] = 3


class Paraphrase(Invariance, frozen=True, kw_only=True):
    samples: FewSamples = 1
    source: dict[str, Any] | None = None


class Rewrite(Settings, frozen=True):
    find: Text
    replace: str
    whole_word: bool = False


class Inversion(Invariance, frozen=True, kw_only=True):
    kinds = ("noul",)
    relation = "swapped"
    samples: FewSamples = 1
    rewrites: Annotated[list[Rewrite], Meta(min_length=1)]


class Monotonic(Property, frozen=True, kw_only=True):
    kinds = ("score",)
    relation = "monotonic"
    deltas: Annotated[list[Annotated[float, Meta(gt=0)]], Meta(min_length=1)] = field(default_factory=lambda: [1.0])
    field: Text
    direction: Literal["increasing", "decreasing"] = "increasing"
    max_level_decrease: NonNegative = 0.0


class Typos(Invariance, frozen=True, kw_only=True):
    samples: Samples = 2
    edits: Annotated[int, Meta(ge=1, le=20)] = 2


class Casing(Invariance, frozen=True, kw_only=True):
    samples: Samples = 2
    styles: Annotated[list[LetterCase], Meta(min_length=1)] = field(default_factory=lambda: list(get_args(LetterCase)))


class Properties(Settings, frozen=True):
    option_order: OptionOrder | None = None
    label_format: LabelFormat | None = None
    irrelevant_context: IrrelevantContext | None = None
    repeated_context: RepeatedContext | None = None
    whitespace: Whitespace | None = None
    paraphrase: Paraphrase | None = None
    inversion: Inversion | None = None
    monotonic: Monotonic | None = None
    typos: Typos | None = None
    casing: Casing | None = None

    def enabled(self) -> dict[str, Property]:
        configured = {name: getattr(self, name) for name in self.__struct_fields__}
        return {name: settings for name, settings in configured.items() if settings and settings.enabled}
