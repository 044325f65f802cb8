"""The engine's log."""

import logging

log = logging.getLogger("ripresa.engine")


def log_broken(run_id: str) -> None:
    """Call it while handling the exception that broke the run."""
    log.exception("run %s broke; a worker will take it up", run_id, extra={"run_id": run_id})
