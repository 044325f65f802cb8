name: revenue
description: Pages through a shop's paid orders, and reports the revenue by country and in all.
nodes:
  - id: start
    trigger:
      input_schema:
        type: object
        required: [since]
        properties: {since: {type: string, format: date}}
  - {id: begin, set: {values: {page: 1, orders: []}}}
  - id: pages
    repeat:
      when: vars.page is not none
  - id: get
    http:
      connection: shop
      url: /orders
      query: {status: paid, since: "{{ input.since }}", page: "{{ vars.page }}"}
      retry: {}
  # Only two fields of each order are kept, so the run's state stays small.
  - id: keep
    set:
      values:
        page: "{{ steps.get.body.next_page }}"
        orders: >-
          {{ vars.orders + steps.get.body.orders | each({
               'country': it.address.country | upper,
               'total': it.lines | each(it.price * it.quantity) | sum
             }) }}
  - id: report
    end:
      output:
        total: "{{ vars.orders | sum(attribute='total') | fixed(2) }} EUR"
        countries: >-
          {{ vars.orders | groupby('country') | each({
               'country': it.grouper,
               'orders': it.list | length,
               'total': it.list | sum(attribute='total')
             }) | sort(reverse=true, attribute='total') }}
wires:
  - {source: start, target: begin}
  - {source: begin, target: pages}
  - {source: pages, port: body, target: get}
  - {source: get, target: keep}
  - {source: pages, port: done, target: report}
