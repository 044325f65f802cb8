"""Work that no caller waits for.

`server.py` starts each of these beside the API: health checks, hints to the workers, and the
removal of old runs. `jobs` repeats them, and logs what goes wrong.
"""
