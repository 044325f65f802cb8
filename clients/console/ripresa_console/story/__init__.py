"""What a run's page tells: which steps it reads, how it lists them, and the path in the graph."""
