"""The web console: a gRPC client like any other, with no database and no rights of its own."""
