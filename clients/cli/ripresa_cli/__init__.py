"""The `ripresa` command. It stands above both services, and nothing imports it."""
