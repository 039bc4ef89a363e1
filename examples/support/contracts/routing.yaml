decision:
  name: routing
  type: choice
  options: [billing, shipping, account]
backend: {provider: python, function: "bot:route"}
dataset: tickets.csv
requirements:
  min_accuracy: 0.75
  max_ece: 0.2
