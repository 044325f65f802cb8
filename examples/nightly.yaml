name: nightly
description: Takes a snapshot of every server each night, and reports those that it missed.
nodes:
  - {id: start, trigger: {cron: "30 2 * * *", time_zone: Europe/Rome}}
  - {id: begin, set: {values: {taken: [], missed: []}}}
  - {id: servers, action: {server: cloud, command: list_servers, retry: {}}}
  - {id: each, foreach: {items: steps.servers.ids}}
  - {id: back_up, subflow: {flow: snapshot, input: {id: "{{ item }}"}}}
  - {id: keep, set: {values: {taken: "{{ vars.taken + [steps.back_up.snapshot] }}"}}}
  - {id: miss, set: {values: {missed: "{{ vars.missed + [item] }}"}}}
  - {id: any_missed, condition: {when: vars.missed | length > 0}}
  - id: report
    notify: {subject: Snapshots missed, body: "No snapshot of {{ vars.missed | join(', ') }}."}
# There is no `end` node, so the run's output is `vars`.
wires:
  - {source: start, target: begin}
  - {source: begin, target: servers}
  - {source: servers, target: each}
  - {source: each, port: body, target: back_up}
  - {source: back_up, target: keep}
  - {source: back_up, port: error, target: miss}
  - {source: each, port: done, target: any_missed}
  - {source: any_missed, port: then, target: report}
