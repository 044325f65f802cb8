flows: [provision.yaml]
cases:
  - name: a server that comes up is handed over
    input: &order {name: web-1, size: small}
    mocks:
      <<: &created
        sign_off: {decision: approve}
        create: {output: {id: srv-1}}
        roll_back: {output: {}}
      check: [{output: {status: building}}, {output: {status: ready}}]
    expect:
      output: {id: srv-1}
      visits: [start, sign_off, create, poll, check, check, is_ready, done]
      elapsed: 5s
  - name: one that fails to boot is deleted
    input: *order
    mocks: {<<: *created, check: {output: {status: failed}}}
    expect:
      reason: ended_with_failure
      visits: [start, sign_off, create, poll, check, is_ready, roll_back, give_up]
  - name: one that never finishes building is deleted after 60 polls
    input: *order
    mocks: {<<: *created, check: {output: {status: building}}}
    expect: {reason: ended_with_failure, elapsed: 4m55s}
  - name: one that cannot be asked after is deleted
    input: *order
    mocks: {<<: *created, check: {error: connection_failed}}
    expect:
      reason: ended_with_failure
      visits: [start, sign_off, create, poll, check, roll_back, give_up]
  - name: a rejected one is never created
    input: *order
    mocks: {sign_off: {decision: reject}}
    expect: {reason: approval_rejected, visits: [start, sign_off]}
