"""What the engine, the worker and the console share. It imports none of them."""
