"""What a run does to the world outside."""
