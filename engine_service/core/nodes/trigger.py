from zoneinfo import ZoneInfo

from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault
from engine_service.core.moves import Leave
from engine_service.core.nodes.fields import Fields, bare_scope
from engine_service.core.nodes.node import Node
from engine_service.core.schedule import Schedule, read_zone
from engine_service.core.values import Json, read_name
from ripresa.v1.graph_pb2 import TriggerNode
from ripresa.v1.reason_pb2 import Reason


class Trigger(Node):
    event: str | None = None
    schedule: Schedule | None = None

    def __init__(self, spec: TriggerNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        self.subflow_only = spec.subflow_only
        self._schema = fields.schema("input_schema", spec.input_schema)
        self._key = fields.name("key", spec.key) if spec.key else None
        if any(read.reference.name != "input" for read in fields.reads):
            fields.error("key", Reason.REASON_REFERENCE_UNKNOWN, "a key can read only `input`")
            fields.reads.clear()
        if spec.HasField("event"):
            with fields.checking("event"):
                self.event = read_name(spec.event)
        if spec.HasField("cron"):
            self._read_schedule(spec, fields)
        elif spec.time_zone:
            fields.error("time_zone", Reason.REASON_FIELD_CONFLICT, "it only goes with `cron`")

    @property
    def reads_input(self) -> bool:
        return bool(self._schema or self._key)

    def admit(self, input: Json) -> str | None:
        """Checks the input and returns its key. Before the walk, so a refusal starts no run."""
        if self._schema:
            self._schema.check("input", input, Reason.REASON_INPUT_INVALID)
        return self._key(bare_scope(input)) if self._key else None

    def visit(self, scope: Scope) -> Leave:
        return Leave()

    def _read_schedule(self, spec: TriggerNode, fields: Fields) -> None:
        with fields.checking("time_zone"):
            zone = _zone(spec.time_zone or "UTC", fields)
            with fields.checking("cron"):
                self.schedule = Schedule(spec.cron, zone)
                for message in self.schedule.parsed.overlong_steps.values():
                    fields.error_on_save("cron", Reason.REASON_VALUE_OUT_OF_RANGE, message)
                for message in self.schedule.parsed.uneven_steps.values():
                    fields.warning("cron", Reason.REASON_VALUE_OUT_OF_RANGE, message)
        if self._key:
            message = "a schedule needs no key: its runs never overlap"
            fields.error("key", Reason.REASON_FIELD_CONFLICT, message)
        elif self._schema:
            with fields.checking("input_schema"):
                self._schema.check("a scheduled run's input, {}", {}, Reason.REASON_FIELD_CONFLICT)


def _zone(name: str, fields: Fields) -> ZoneInfo:
    try:
        return read_zone(name)
    except Fault as fault:
        # A stored flow may name a zone that only the machine has, such as `localtime`.
        try:
            zone = ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise fault from None
        fields.error_on_save("time_zone", fault.reason, fault.message)
        return zone
