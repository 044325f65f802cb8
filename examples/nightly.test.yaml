flows: [nightly.yaml, snapshot.yaml]
cases:
  - name: every server gets a snapshot
    mocks:
      servers: &two {output: {ids: [srv-1, srv-2]}}
      snapshot.take: [{output: {snapshot: web-3}}, {output: {snapshot: db-4}}]
    expect: {output: {taken: [web-3, db-4], missed: []}}
  - name: one failure is reported, and does not stop the rest
    mocks:
      servers: *two
      snapshot.take: [{error: agent_error}, {output: {snapshot: db-4}}]
      report: {output: {recipients: [ops]}}
    expect:
      output: {taken: [db-4], missed: [srv-1]}
      visits: [start, begin, servers, each, back_up, miss, back_up, keep, any_missed, report]
