"""What a client and an engine both take for granted."""

DEFAULT_PORT = 7477
DEFAULT_ADDRESS = f"127.0.0.1:{DEFAULT_PORT}"
# In bytes. An engine takes no larger message.
LARGEST_REQUEST = 8 << 20
