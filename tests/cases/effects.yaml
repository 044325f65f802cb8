flows:
  - name: order
    nodes:
      - {id: start, trigger: {}}
      - id: charge
        http:
          method: POST
          connection: shop
          url: "/customers/{{ input.customer }}/charges"
          query: {expand: [card, fees], version: 2}
          headers: {X-Order: "{{ input.order }}"}
          body: {amount: "{{ input.amount }}"}
          retry: {attempts: 3, backoff: 1s}
      - {id: each, foreach: {items: input.parcels}}
      - {id: ship, subflow: {flow: shipping, input: {parcel: "{{ item }}"}}}
      - id: tell
        notify: {to: [sales], subject: "Order\n{{ input.order }}", body: "{{ steps.charge.error.outcome }}"}
    wires:
      - {source: start, target: charge}
      - {source: charge, target: each}
      - {source: charge, port: error, target: tell}
      - {source: each, port: body, target: ship}
  - name: shipping
    nodes:
      - {id: start, trigger: {}}
      - {id: book, action: {server: depot, command: book, arguments: {what: "{{ input.parcel }}"}}}
    wires:
      - {source: start, target: book}
cases:
  - name: a charge that times out, and is then still in hand, succeeds at the third attempt
    input: &order {customer: a/b, order: 7, amount: 12.5, parcels: [plums, figs]}
    mocks:
      charge:
        attempts:
          - {timeout: true}
          - {output: {status: 409, headers: {Retry-After: 60}}}
          - {output: {status: 201}}
      shipping.book: {output: {}}
    expect:
      state: succeeded
      elapsed: 91s
      requests:
        charge:
          method: post
          connection: shop
          url: /customers/a%2Fb/charges?expand=card&expand=fees&version=2
          path: /customers/a%2Fb/charges
          query: {version: 2, expand: [card, fees]}
          headers: {X-Order: 7, x-other: null}
          body: {amount: 12.5}
          attempts: 3
        ship: [{flow: shipping, input: {parcel: plums}}, {input: {parcel: figs}}]
        shipping.book: [{server: depot, command: book}, {arguments: {what: figs}}]
        tell: []
  - name: a refusal after a timeout does not say that nothing was charged
    input: *order
    mocks:
      charge: {attempts: [{timeout: true}, {output: {status: 402}}]}
      tell: {output: {}}
    expect:
      requests:
        tell: {to: sales, subject: Order 7, body: unknown}
  - name: an agent's code is mocked
    input: *order
    mocks: {charge: {output: {}}, shipping.book: {code: NOT_FOUND}}
    expect: {reason: subflow_failed, requests: {shipping.book: {attempts: 1}}}
---
flows:
  - nodes:
      - {id: start, trigger: {}}
      - {id: form, http: {method: POST, url: "https://example.com", form: {meta: {order: 7}}}}
      - id: upload
        http:
          method: POST
          url: "https://example.com"
          form: {title: Notes}
          files: {file: {filename: a.txt, body: "{{ input }}"}}
      - {id: bytes, http: {method: PUT, url: "https://example.com", body_base64: /w==}}
      - {id: text, http: {method: PUT, url: "https://example.com", body: "{{ input }}"}}
    wires:
      - {source: start, target: form}
      - {source: form, target: upload}
      - {source: upload, target: bytes}
      - {source: bytes, target: text}
cases:
  - name: forms, files, bytes and text are compared as they were written
    input: "[1]"
    mocks: {form: &fine {output: {}}, upload: *fine, bytes: *fine, text: *fine}
    expect:
      requests:
        form: {form: {"meta[order]": 7}}
        upload: {form: {title: Notes, file: {filename: a.txt, body: "[1]"}}}
        bytes: {body_base64: /w==}
        text: {body: "[1]"}
