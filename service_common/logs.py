"""The services' logs: a JSON object a line, or plain text in a terminal."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any


class _Text(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        """Where it happened and of what kind. An exception's own text may quote a payload."""
        kind, error, trace = ei
        code = getattr(error, "sqlstate", None)
        return "".join([*traceback.format_tb(trace), kind.__name__, f" ({code})" if code else ""])


class _Json(_Text):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "run_id": getattr(record, "run_id", None),
            "traceback": record.exc_info and self.formatException(record.exc_info),
        }
        return json.dumps({name: value for name, value in entry.items() if value})


def to_stderr() -> None:
    handler = logging.StreamHandler()
    text = _Text("%(asctime)s %(name)s %(levelname)s %(message)s")
    handler.setFormatter(text if sys.stderr.isatty() else _Json())
    logging.basicConfig(level="INFO", handlers=[handler])
    logging.getLogger("psycopg").setLevel("ERROR")
