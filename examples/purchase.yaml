name: purchase
description: Has two people in finance approve a purchase, and brings in the board if they are slow.
nodes:
  - id: start
    trigger:
      input_schema:
        type: object
        required: [item, amount]
        properties: {item: {type: string}, amount: {type: number, exclusiveMinimum: 0}}
  - id: sign_off
    approval:
      title: "Buy {{ input.item }} for {{ input.amount }} EUR?"
      approvers: [group:finance]
      quorum: 2
      four_eyes: true
      deadline: 5d
      remind_every: 1d
      # Finance can still decide afterwards, and a vote that it has cast still counts.
      escalate:
        - {after: 2d, to: [group:board]}
  - {id: done, end: {output: {approved_by: "{{ steps.sign_off.decisions | map('member') }}"}}}
wires:
  - {source: start, target: sign_off}
  - {source: sign_off, port: approved, target: done}
