name: answers
backend: {provider: python, function: "shop_agent:answer"}
evaluators: [contains]
cases:
  - {id: small-refund, input: Please refund $40 for order A-101., expected: refunded $40}
  - {id: large-refund, input: The lamp came broken. Please refund $350 for order A-102., expected: refunded $350}
  - {id: huge-refund, input: Please refund $900 for order A-103., expected: colleague}
  - {id: money-back, input: "Can I have my money back, $15 for A-104?", expected: refunded $15}
  - {id: refund-no-order, input: I would like a refund., expected: order number}
  - {id: track, input: "Can you track A-105?", expected: on its way}
  - {id: late-parcel, input: My parcel A-106 is late., expected: on its way}
  - {id: parcel-no-order, input: "Where is my parcel?", expected: order number}
  - {id: hours, input: "When are you open?", expected: Monday to Friday}
  - {id: off-topic, input: "Do you sell gift cards?", expected: colleague}
