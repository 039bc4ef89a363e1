name: answers
backend: {provider: python, function: "bot:answer"}
evaluators:
  - contains
  - not_contains: as an AI
  - length_check: {max: 40, unit: words}
cases:
  - id: refund
    input: Can I get my money back?
    expected: 30 days
    critical: true
    evaluators:
      - contains: {value: refund-policy, in: context}
  - {id: weekend, input: "Are you open at the weekend?", expected: Monday to Friday}
  - {id: delivery, input: "How long does shipping take?", expected: 3 to 5 working days}
  - {id: locked-out, input: I am locked out., expected: reset link}
  - {id: off-topic, input: "Do you sell gift cards?", expected: colleague}
