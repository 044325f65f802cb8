"""Speed, measured through real processes. Run it with `make bench`."""
