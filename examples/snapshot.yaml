name: snapshot
description: Takes a snapshot of one server. Only another flow can start it.
nodes:
  - id: start
    trigger:
      subflow_only: true
      input_schema: {type: object, required: [id], properties: {id: {type: string}}}
  - id: take
    action:
      server: cloud
      command: snapshot_server
      arguments: {id: "{{ input.id }}"}
      retry: {attempts: 3, backoff: 1m}
  - {id: done, end: {output: "{{ steps.take }}"}}
wires:
  - {source: start, target: take}
  - {source: take, target: done}
