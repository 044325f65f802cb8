flows: [purchase.yaml]
cases:
  - name: finance decides within two days
    input: &desks {item: desks, amount: 4000}
    mocks: {sign_off: {decision: approve, after: 1d}}
    expect: {output: {approved_by: [finance1, finance2]}}
  - name: after that the board can
    input: *desks
    mocks: {sign_off: {decision: approve, after: 3d}}
    expect: {output: {approved_by: [board1, board2]}, elapsed: 3d}
  - name: an escalation does not put off the deadline
    input: *desks
    mocks: {sign_off: {timeout: true}}
    expect: {reason: approval_rejected, elapsed: 5d}
