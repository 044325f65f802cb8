"""JSON Schemas that users write: a trigger's `input_schema` and an approval's `form`."""

from engine_service.core.schemas.ignored import ignored_in
from engine_service.core.schemas.reading import read_schema
from engine_service.core.schemas.schema import Schema

__all__ = ["Schema", "ignored_in", "read_schema"]
