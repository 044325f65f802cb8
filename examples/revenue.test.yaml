flows: [revenue.yaml]
cases:
  - name: two pages add up to the cent
    input: &january {since: 2030-01-01}
    mocks:
      get:
        - &first_page
          output:
            status: 200
            body:
              next_page: 2
              orders:
                - address: {country: it}
                  lines: [{price: 0.10, quantity: 3}, {price: 0.20, quantity: 1}]
                - address: {country: DE}
                  lines: [{price: 19.99, quantity: 3}]
        - output:
            status: 200
            body:
              next_page: null
              orders:
                - address: {country: IT}
                  lines: [{price: 1.10, quantity: 3}, {price: 0.03, quantity: 1}]
    expect:
      output:
        total: 63.80 EUR
        countries:
          - {country: DE, orders: 1, total: 59.97}
          - {country: IT, orders: 2, total: 3.83}
  - name: no orders make no revenue
    input: *january
    mocks: {get: {output: {status: 200, body: {next_page: null, orders: []}}}}
    expect: {output: {total: 0.00 EUR, countries: []}}
  - name: a page that cannot be had gives no total
    input: *january
    mocks: {get: [*first_page, {error: connection_failed}]}
    expect: {reason: connection_failed}
