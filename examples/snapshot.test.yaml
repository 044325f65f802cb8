flows: [snapshot.yaml]
cases:
  - name: it gives the snapshot's name
    input: {id: srv-1}
    mocks: {take: {output: {snapshot: web-2}}}
    expect: {output: {snapshot: web-2}}
  - name: an agent that is down is tried three times
    input: {id: srv-1}
    mocks: {take: {error: connection_failed}}
    expect: {reason: connection_failed, elapsed: 3m}
