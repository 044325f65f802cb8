flows: [checkout.yaml]
cases:
  - name: a payment that succeeds is shipped
    event: {type: payment_intent.created}
    input: &payment {data: {object: {id: pi_1, amount_received: 4200}}}
    mocks:
      reserve: {output: {}}
      payment: {output: *payment}
      ship: {output: {parcel: P-1}}
    expect: {key: pi_1, output: {parcel: P-1, cents: 4200}}
  - name: the stock is released after an hour
    event: {type: payment_intent.created}
    input: *payment
    mocks: {reserve: {output: {}}, reserve.undo: {output: {}}, payment: {timeout: true}}
    expect: {reason: signal_timeout, elapsed: 1h, requests: {reserve.undo: {command: release}}}
  - name: success signals the payment's run, and starts none
    event: {type: payment_intent.succeeded}
    input: *payment
    expect: {started: false, signals: [{key: pi_1, name: paid}]}
