"""DistilBERT fine-tuned on SST-2, as a function from text to probabilities."""

from transformers import pipeline

# Loaded on import, so that loading is not counted in the first case's latency.
_classify = pipeline(
    "text-classification", model="distilbert/distilbert-base-uncased-finetuned-sst-2-english", top_k=None
)


def predict(text: str) -> dict[str, float]:
    return {entry["label"].lower(): entry["score"] for entry in _classify(text, truncation=True)[0]}
