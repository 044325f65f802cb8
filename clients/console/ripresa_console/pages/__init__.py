"""A module for each part of the console, and a function for each route."""
