"""Builds each service's parts from its settings, or says which setting is wrong."""
