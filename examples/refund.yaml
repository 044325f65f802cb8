name: refund
description: Pays a small refund at once, and has a large one approved.
nodes:
  - id: start
    trigger:
      input_schema:
        type: object
        required: [amount]
        properties: {amount: {type: number, exclusiveMinimum: 0}}
  - {id: is_small, condition: {when: input.amount <= 100}}
  - {id: sign_off, approval: {title: "Refund {{ input.amount }} EUR?", deadline: 2d}}
  - {id: done, end: {output: {refunded: "{{ input.amount }}"}}}
wires:
  - {source: start, target: is_small}
  - {source: is_small, port: then, target: done}
  - {source: is_small, port: else, target: sign_off}
  - {source: sign_off, port: approved, target: done}
