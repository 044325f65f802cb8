flows: [refund.yaml]
cases:
  - name: a small refund needs nobody
    input: {amount: 40}
    expect: {output: {refunded: 40}, visits: [start, is_small, done]}
  - name: a large refund is paid once approved
    input: {amount: 900}
    mocks: {sign_off: {decision: approve}}
    expect: {output: {refunded: 900}}
  - name: silence is a no
    input: {amount: 900}
    mocks: {sign_off: {timeout: true}}
    expect: {reason: approval_rejected, elapsed: 2d}
  - name: a negative amount starts no run
    input: {amount: -5}
    expect: {reason: input_invalid}
