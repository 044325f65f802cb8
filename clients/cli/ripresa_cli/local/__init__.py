"""The whole product on one machine, for `ripresa dev`, `ripresa demo` and the tests."""
