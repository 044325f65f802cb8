# ripresa admin save-webhook stripe --scheme stripe --secret @signing-secret.txt
# Give Stripe the URL that this prints, and start warehouse.py.
name: checkout
description: Reserves an order's stock when its payment begins, and ships it once that has succeeded.
nodes:
  - id: start
    trigger:
      event: stripe
      when: event.type == 'payment_intent.created'
      key: "{{ input.data.object.id }}"
      # Stripe's events may come in any order. A signal that comes first is kept for its run.
      signals:
        - event: stripe
          when: event.type == 'payment_intent.succeeded'
          key: "{{ input.data.object.id }}"
          name: paid
  - id: reserve
    action:
      server: warehouse
      command: reserve
      arguments: {payment: "{{ input.data.object.id }}"}
    undo:
      action:
        server: warehouse
        command: release
        arguments: {payment: "{{ input.data.object.id }}"}
  # With no payment by the deadline the run fails, and so undoes the reservation.
  - {id: payment, signal: {name: paid, deadline: 1h}}
  - id: ship
    action:
      server: warehouse
      command: ship
      arguments: {payment: "{{ input.data.object.id }}"}
  - id: shipped
    end:
      output:
        parcel: "{{ steps.ship.parcel }}"
        cents: "{{ steps.payment.data.object.amount_received }}"
wires:
  - {source: start, target: reserve}
  - {source: reserve, target: payment}
  - {source: payment, target: ship}
  - {source: ship, target: shipped}
