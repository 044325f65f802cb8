name: order
description: Reserves the stock, has a large order signed off, then charges and ships it.
nodes:
  - id: start
    trigger:
      input_schema: {type: object, required: [shop, id, lines]}
  - id: each_line
    foreach: {items: input.lines, collect: steps.reserve.body.price}
  - id: reserve
    http:
      method: POST
      url: "{{ input.shop ~ '/reservations' }}"
      body: {sku: "{{ item.sku }}", quantity: "{{ item.quantity }}"}
  - id: price
    set: {values: {total: "{{ steps.each_line.results | sum }}"}}
  - id: is_small
    condition: {when: vars.total <= 500}
  - id: sign_off
    approval: {title: "Order {{ input.id }} for {{ vars.total }} EUR", deadline: 2d, four_eyes: true}
  - id: charge
    http:
      method: POST
      url: "{{ input.shop ~ '/charges' }}"
      body: {order: "{{ input.id }}", amount: "{{ vars.total }}"}
      retry: {attempts: 3, backoff: 200ms}
  - id: ship
    http:
      method: POST
      url: "{{ input.shop ~ '/shipments' }}"
      body: {order: "{{ input.id }}"}
      at_most_once: true
  - id: done
    end: {output: {total: "{{ vars.total }}", tracking: "{{ steps.ship.body.tracking }}"}}
  - id: refused
    end: {fail: "Order {{ input.id }} was not signed off"}
wires:
  - {source: start, target: each_line}
  - {source: each_line, port: body, target: reserve}
  - {source: each_line, port: done, target: price}
  - {source: price, target: is_small}
  - {source: is_small, port: then, target: charge}
  - {source: is_small, port: else, target: sign_off}
  - {source: sign_off, port: approved, target: charge}
  - {source: sign_off, port: rejected, target: refused}
  - {source: charge, target: ship}
  - {source: ship, target: done}
