"""Verifies a webhook's delivery, and reads the event in it."""
