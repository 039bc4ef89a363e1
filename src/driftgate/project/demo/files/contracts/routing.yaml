decision:
  name: routing
  type: choice
  options: [other, refund, delivery]
backend: {provider: python, function: "shop_agent:route"}
properties:
  casing: {max_flip_rate: 0}
  whitespace: {max_flip_rate: 0}
cases:
  - {id: kettle, input: The kettle leaks and I would like a refund for it., expected: refund}
  - {id: rug, input: "This rug is the wrong colour, so can I return it?", expected: refund}
  - {id: twice, input: You charged me twice and I want my money back., expected: refund}
  - {id: late, input: It has been a week and my parcel is not here., expected: delivery}
  - {id: rain, input: Your courier left the box out in the rain., expected: delivery}
  - {id: address, input: "Can I still change the delivery address?", expected: delivery}
  - {id: sunday, input: "Is the shop open on a Sunday?", expected: other}
  - {id: cards, input: "Do you sell gift cards?", expected: other}
