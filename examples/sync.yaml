name: sync
description: Copies every contact from the CRM to the mailing list, ten at a time.
# Without these, a loop stops at 100 passes and a run at 500 visits.
limits: {passes: 10000, visits: 25000}
nodes:
  - {id: start, trigger: {cron: "0 3 * * *"}}
  - {id: list, http: {connection: crm, url: /contacts/ids, retry: {}}}
  # A few bad records do not stop the rest. The 21st failure fails the run.
  - {id: each, foreach: {items: steps.list.body, concurrency: 10, tolerate: 20}}
  - {id: read, http: {connection: crm, url: "/contacts/{{ item }}", retry: {}}}
  - id: write
    http:
      method: PUT
      connection: mailing
      url: "/members/{{ item }}"
      body: {email: "{{ steps.read.body.email }}"}
      retry: {}
  - id: report
    end:
      output:
        copied: "{{ steps.each.passes - steps.each.failures | length }}"
        failed: "{{ steps.each.failures | each(steps.list.body[it.index]) }}"
wires:
  - {source: start, target: list}
  - {source: list, target: each}
  - {source: each, port: body, target: read}
  - {source: read, target: write}
  - {source: each, port: done, target: report}
