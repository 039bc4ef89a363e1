decision:
  name: sentiment
  type: choice
  description: Is this review positive or negative?
  options: [positive, negative]
backend:
  provider: python
  function: "model:predict"
  model: distilbert/distilbert-base-uncased-finetuned-sst-2-english
dataset: reviews.csv
evaluation:
  confidence_threshold: 0.99
  max_concurrency: 1  # one pipeline must not be called from two threads
requirements:
  min_accuracy: 0.75
  max_ece: 0.25
warnings:
  min_selective_accuracy: 0.95
properties:
  irrelevant_context: {max_flip_rate: 0}
  typos: {max_flip_rate: 0.05}
  whitespace: {max_flip_rate: 0}
fuzz:
  max_shrunk_pairs: 10
