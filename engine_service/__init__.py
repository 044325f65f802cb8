"""The engine service: walks flows, and keeps every run in PostgreSQL."""
