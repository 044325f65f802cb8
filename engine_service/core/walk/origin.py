"""What expressions read under `run`, besides its id and its flow."""

from collections.abc import Mapping
from datetime import datetime

from engine_service.core.times import write_time
from engine_service.core.values import Json


def as_read(start: datetime, key: str | None, labels: Mapping[str, str]) -> dict[str, Json]:
    """The labels are sorted, as the store keeps no order and a repeated request must not differ."""
    return {"start_time": write_time(start), "key": key, "labels": dict(sorted(labels.items()))}
