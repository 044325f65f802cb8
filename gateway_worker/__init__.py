"""The gateway worker: picks the waits that are due and asks the engine to resume them."""
