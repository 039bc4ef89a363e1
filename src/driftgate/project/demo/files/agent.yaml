agent_name: support
tools:
  - name: track
    description: Say where an order is.
    schema:
      type: object
      properties:
        order: {type: string}
      required: [order]
  - name: refund
    description: Pay money back.
    schema:
      type: object
      properties:
        order: {type: string}
        amount: {type: integer, maximum: 500}
      required: [order, amount]
