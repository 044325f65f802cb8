flows: [provision.yaml]
cases:
  - name: a server that comes up is handed over
    input: &order {name: web-1, size: small}
    mocks:
      <<: &created
        sign_off: {decision: approve}
        create: {output: {id: srv-1}}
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
      visits: [start, sign_off, create, poll, check, is_ready, give_up]
      requests: {create.undo: {command: delete_server, arguments: {id: srv-1}}}
  - name: one that never finishes building is deleted after 60 polls
    input: *order
    mocks: {<<: *created, check: {output: {status: building}}}
    expect: {reason: repeat_exhausted, elapsed: 4m55s, undos: [create]}
  - name: one that cannot be asked after is deleted
    input: *order
    mocks: {<<: *created, check: {error: connection_failed}}
    expect: {reason: connection_failed, undos: [create]}
  - name: so is one whose run is cancelled
    input: *order
    mocks: {<<: *created, check: {output: {status: building}}}
    cancel_at: check
    expect: {state: cancelled, undos: [create]}
  - name: a rejected one is never created
    input: *order
    mocks: {sign_off: {decision: reject}}
    expect: {reason: approval_rejected, visits: [start, sign_off]}
