"""Messages and stubs generated from `protos/ripresa/v1` by `make protos`."""
