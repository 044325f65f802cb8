name: order
description: Reserves, charges and ships an order. If it fails or is cancelled, all that is taken back.
nodes:
  - id: start
    trigger:
      # So `ripresa cancel order:ID` and `ripresa signal order:ID packed` find the run.
      key: "{{ input.id }}"
      input_schema:
        type: object
        required: [id, skus, amount]
        properties: {id: {type: string}, skus: {type: array}, amount: {type: number}}
  - {id: each, foreach: {items: input.skus}}
  # Each pass leaves an undo of its own. It does not read `steps.reserve`, so it can be sent even
  # if the reservation timed out, and nobody knows whether it was made.
  - id: reserve
    http: {method: PUT, connection: stock, url: "/holds/{{ input.id }}/{{ item }}", retry: {}}
    undo:
      http: {method: DELETE, connection: stock, url: "/holds/{{ input.id }}/{{ item }}"}
  - id: charge
    http: {method: POST, connection: pay, url: /charges, body: {amount: "{{ input.amount }}"}, retry: {}}
    undo:
      http: {method: POST, connection: pay, url: "/charges/{{ steps.charge.body.id }}/refund"}
  # `timeout` has no wire, so after three days the run fails.
  - {id: packed, signal: {name: packed, deadline: 3d}}
  - id: ship
    http: {method: POST, connection: carrier, url: /parcels, body: {order: "{{ input.id }}"}, retry: {}}
  - {id: done, end: {output: {tracking: "{{ steps.ship.body.tracking }}"}}}
wires:
  - {source: start, target: each}
  - {source: each, port: body, target: reserve}
  - {source: each, port: done, target: charge}
  - {source: charge, target: packed}
  - {source: packed, target: ship}
  - {source: ship, target: done}
