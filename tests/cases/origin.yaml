flows:
  - name: origin
    nodes:
      - {id: start, trigger: {key: "{{ input.id }}", concurrency: [{limit: 1, key: "{{ input.shop }}"}]}}
      - {id: pause, delay: {duration: 1h}}
      - {id: done, end: {output: "{{ [run.start_time, run.key, run.labels] }}"}}
    wires:
      - {source: start, target: pause}
      - {source: pause, target: done}
cases:
  - name: a run knows its start, its key and its labels
    input: {id: 7, shop: rome}
    start_time: 2031-05-01T09:00:00Z
    labels: {team: ops}
    expect: {output: ["2031-05-01T09:00:00.000000Z", "7", {team: ops}]}
  - name: an input that gives no key for a queue starts no run
    input: {id: 7}
    expect: {state: failed, reason: value_missing}
