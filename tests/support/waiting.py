import time


def until(probe, seconds=30, pause=0.02):
    """Waits for `probe` to give something true, and returns that."""
    give_up = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < give_up, f"still not so after {seconds} s"
        time.sleep(pause)
    return found
