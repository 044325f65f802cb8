flows: [quotes.yaml]
cases:
  - name: it takes as long as the slowest carrier, and picks the cheapest
    input: &parcel {postcode: "20121", kilos: 12}
    mocks:
      road: {output: {status: 200, body: {price: 18}}, after: 2s}
      rail: {output: {status: 200, body: {price: 14}}, after: 3s}
      air: &dear {output: {status: 200, body: {price: 41}}, after: 1s}
    expect: {output: {best: {carrier: rail, price: 14}, unanswered: 0}, elapsed: 3s}
  - name: one answer is enough
    input: *parcel
    mocks: {road: &down {error: connection_failed}, rail: *down, air: *dear}
    expect: {output: {best: {carrier: air, price: 41}, unanswered: 2}}
  - name: with no answer it fails
    input: *parcel
    mocks: {road: *down, rail: *down, air: *down}
    expect: {reason: ended_with_failure}
