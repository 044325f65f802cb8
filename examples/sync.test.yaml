flows: [sync.yaml]
cases:
  - name: twelve contacts take two rounds
    mocks:
      list: &twelve {output: {status: 200, body: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]}}
      read: &found {output: {status: 200, body: {email: ada@example.com}}, after: 1s}
      write: &written {output: {status: 200}, after: 2s}
    expect: {output: {copied: 12, failed: []}, elapsed: 6s}
  - name: a contact that is gone does not stop the rest
    mocks:
      list: *twelve
      read: [*found, {output: {status: 404}}, *found]
      write: *written
    expect: {output: {copied: 11, failed: [2]}}
