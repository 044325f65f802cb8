flows: [dunning.yaml]
cases:
  - name: payment stops the reminders
    input: &invoice {invoice: INV-7, amount: 120, contact: billing}
    mocks:
      remind: &sent {output: {recipients: [billing]}}
      payment: [{timeout: true}, {output: {reference: TX-1}}]
    expect:
      output: {reminders: 2, payment: {reference: TX-1}}
      elapsed: 7d
      requests:
        remind:
          - {to: [billing], subject: "Reminder 1: invoice INV-7", body: 120 EUR is overdue.}
          - {subject: "Reminder 2: invoice INV-7"}
  - name: it gives up a week after the third reminder
    input: *invoice
    mocks: {remind: *sent, payment: {timeout: true}}
    expect: {reason: ended_with_failure, elapsed: 21d}
