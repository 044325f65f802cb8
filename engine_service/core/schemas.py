"""JSON Schemas that users write."""

from itertools import islice

import jsonschema_rs

from engine_service.core.faults import Fault, clip
from engine_service.core.values import Json
from ripresa.v1.reason_pb2 import Reason


class Schema:
    def __init__(self, schema: dict[str, Json]) -> None:
        try:
            # Offline: a `$ref` fetches nothing. These options pick a linear-time regex engine.
            self._validator = jsonschema_rs.validator_for(
                schema, offline=True, pattern_options=jsonschema_rs.RegexOptions(), mask="the value"
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            cause = clip(str(error).partition("\n")[0], 200)
            raise Fault(Reason.REASON_FIELD_INVALID, f"not a usable JSON Schema: {cause}") from None

    def check(self, what: str, value: Json, reason: Reason.ValueType) -> None:
        if self._validator.is_valid(value):
            return
        causes = (
            clip(".".join(map(str, [what, *error.instance_path])) + f": {error.message}", 200)
            for error in islice(self._validator.iter_errors(value), 3)
        )
        raise Fault(reason, "; ".join(causes))
