"""Agents that call in: Python functions as the commands of `action` nodes.

agent.py       `Agent`, which takes commands, runs them and sends their results: start here
functions.py   one function as a command: its arguments, its result and its failures
calls.py       `Call`, which is what a function knows of its command
leases.py      keeps the commands that are under way from being handed out again
"""
