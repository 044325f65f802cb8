"""The gRPC services. `routing` authenticates and reports errors, so the handlers stay thin."""
