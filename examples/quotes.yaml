name: quotes
description: Asks three carriers at once, and picks the cheapest of those that answer.
nodes:
  - id: start
    trigger:
      input_schema:
        type: object
        required: [postcode, kilos]
        properties: {postcode: {type: string}, kilos: {type: number}}
  # It waits for all three. One answer is enough to go on.
  - {id: ask, label: Ask the carriers, parallel: {tolerate: 2}}
  - id: road
    http: {connection: road, url: /quote, query: &parcel {to: "{{ input.postcode }}", kg: "{{ input.kilos }}"}, timeout: 5s}
  - {id: rail, http: {connection: rail, url: /quote, query: *parcel, timeout: 5s}}
  - {id: air, http: {connection: air, url: /quote, query: *parcel, timeout: 5s}}
  - id: compare
    set:
      values:
        # `finished` names the first node of each branch that succeeded.
        offers: "{{ steps.ask.finished | each({'carrier': it, 'price': steps[it].body.price}) }}"
  - id: cheapest
    end:
      output:
        best: "{{ vars.offers | sort(attribute='price,carrier') | first }}"
        unanswered: "{{ steps.ask.failures | length }}"
  - {id: nobody, end: {fail: "no carrier gave a quote: {{ steps.ask.error.message }}"}}
wires:
  - {source: start, target: ask}
  - {source: ask, port: branch, target: road}
  - {source: ask, port: branch, target: rail}
  - {source: ask, port: branch, target: air}
  - {source: ask, port: done, target: compare}
  - {source: compare, target: cheapest}
  - {source: ask, port: error, target: nobody}
