"""The services' logs."""

import logging
import traceback
from typing import Any


class _Formatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        """Where it happened and the first line of why. PostgreSQL's further lines quote data."""
        kind, error, trace = ei
        cause = str(error).partition("\n")[0][:200]
        return "".join([*traceback.format_tb(trace), f"{kind.__name__}: {cause}"])


def to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(name)s %(levelname)s %(message)s"))
    logging.basicConfig(level="INFO", handlers=[handler])
    logging.getLogger("psycopg").setLevel("ERROR")
