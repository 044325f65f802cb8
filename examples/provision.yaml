name: provision
description: Has a server approved, creates it, and deletes it again if it does not come up.
nodes:
  - id: start
    trigger:
      key: "{{ input.name }}"
      input_schema:
        type: object
        required: [name, size]
        properties:
          name: {type: string, pattern: "^[a-z][a-z0-9-]*$"}
          size: {enum: [small, large, huge]}
          poll_every: {type: string, pattern: "^[0-9]+([.][0-9]+)?[sm]$"}
  - id: sign_off
    approval: {title: "Create {{ input.name }} ({{ input.size }})?", deadline: 2d, remind_every: 1d}
  - id: create
    action:
      server: cloud
      command: create_server
      arguments: {name: "{{ input.name }}", size: "{{ input.size }}"}
      retry: {attempts: 5}
    # Whatever fails from here on, and if the run is cancelled, the server is deleted.
    undo:
      action: {server: cloud, command: delete_server, arguments: {id: "{{ steps.create.id }}"}}
  - id: poll
    repeat:
      until: steps.check.status != 'building'
      times: 60
      every: "{{ input.poll_every | default('5s') }}"
  - id: check
    action: {server: cloud, command: get_server, arguments: {id: "{{ steps.create.id }}"}, retry: {}}
  - {id: is_ready, condition: {when: steps.check.status == 'ready'}}
  - {id: done, end: {output: {id: "{{ steps.create.id }}"}}}
  - {id: give_up, end: {fail: "{{ input.name }} did not come up"}}
wires:
  - {source: start, target: sign_off}
  # `rejected` has no wire, so a rejection fails the run.
  - {source: sign_off, port: approved, target: create}
  - {source: create, target: poll}
  - {source: poll, port: body, target: check}
  - {source: poll, port: done, target: is_ready}
  - {source: is_ready, port: then, target: done}
  - {source: is_ready, port: else, target: give_up}
