flows: [order.yaml]
cases:
  - name: an order that is shipped undoes nothing
    input: &order {id: A-7, skus: [mug, lamp], amount: 40}
    mocks: &all_well
      reserve: {output: {status: 200}}
      charge: {output: {status: 201, body: {id: ch_1}}}
      packed: {output: {}, after: 1d}
      ship: {output: {status: 201, body: {tracking: T-1}}}
    expect: {output: {tracking: T-1}, undos: []}
  - name: a declined card frees the stock
    input: *order
    mocks: {<<: *all_well, charge: {output: {status: 402}}}
    expect: {reason: http_status, undos: [reserve, reserve]}
  - name: a cancelled order is refunded and freed, newest first
    input: *order
    mocks: *all_well
    cancel_at: packed
    expect:
      state: cancelled
      undos: [charge, reserve, reserve]
      requests:
        charge.undo: {method: POST, path: /charges/ch_1/refund}
        reserve.undo: [{path: /holds/A-7/lamp}, {path: /holds/A-7/mug}]
  - name: a reservation that may have been made is freed too
    input: *order
    mocks: {reserve: {timeout: true}}
    expect: {reason: effect_timeout, undos: [reserve]}
  - name: a refund that is refused keeps the stock held, for an operator
    input: *order
    mocks: {<<: *all_well, packed: {timeout: true}, charge.undo: {output: {status: 403}}}
    expect: {reason: undo_failed, undos: []}
