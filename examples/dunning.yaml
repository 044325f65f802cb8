name: dunning
description: Sends up to three reminders of an overdue invoice, and stops at the signal `paid`.
nodes:
  - id: start
    trigger:
      # One run for each invoice, which `ripresa signal dunning:INVOICE paid` can find.
      key: "{{ input.invoice }}"
      input_schema:
        type: object
        required: [invoice, amount, contact]
        properties:
          invoice: {type: string}
          amount: {type: number}
          contact: {type: string, description: The member who is reminded.}
          remind_every: {type: string, pattern: "^[0-9]+([.][0-9]+)?[smhd]$"}
  - {id: chase, repeat: {times: 3}}
  - id: remind
    notify:
      to: ["{{ input.contact }}"]
      subject: "Reminder {{ index + 1 }}: invoice {{ input.invoice }}"
      body: "{{ input.amount }} EUR is overdue."
  - id: payment
    signal: {name: paid, deadline: "{{ input.remind_every | default('7d') }}"}
  - {id: unanswered, log: {message: "No payment after reminder {{ index + 1 }}", level: warning}}
  - {id: note, set: {values: {payment: "{{ steps.payment }}"}}}
  - {id: stop, break: {}}
  - {id: is_paid, condition: {when: vars.payment is defined}}
  - id: settled
    end: {output: {reminders: "{{ steps.chase.passes }}", payment: "{{ vars.payment }}"}}
  - {id: unpaid, end: {fail: "invoice {{ input.invoice }} is unpaid after three reminders"}}
wires:
  - {source: start, target: chase}
  - {source: chase, port: body, target: remind}
  - {source: remind, target: payment}
  - {source: payment, target: note}
  - {source: note, target: stop}
  # Without a wire here, the first timeout would fail the run.
  - {source: payment, port: timeout, target: unanswered}
  - {source: chase, port: done, target: is_paid}
  - {source: is_paid, port: then, target: settled}
  - {source: is_paid, port: else, target: unpaid}
