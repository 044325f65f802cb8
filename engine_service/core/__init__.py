"""What a flow means. Nothing here does I/O or reads a clock. Start reading at `walk`."""
