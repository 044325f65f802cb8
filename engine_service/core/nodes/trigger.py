from zoneinfo import ZoneInfo

from engine_service.core.events import Event
from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault, quote
from engine_service.core.instructions import Leave
from engine_service.core.nodes.concurrency import Concurrency
from engine_service.core.nodes.fields import Fields, bare_scope
from engine_service.core.nodes.node import Node
from engine_service.core.nodes.routes import Routes, check_reads, scope_of
from engine_service.core.schedule import Schedule, read_zone
from engine_service.core.values import Json, read_name
from ripresa.v1.graph_pb2 import OVERLAP_ALLOW, Overlap, TriggerNode
from ripresa.v1.reason_pb2 import Reason


class Trigger(Node):
    event: str | None = None
    schedule: Schedule | None = None

    def __init__(self, spec: TriggerNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        self.subflow_only = spec.subflow_only
        self._schema = fields.schema("input_schema", spec.input_schema)
        self._key = fields.name("key", spec.key) if spec.key else None
        check_reads(fields, 0)
        self.routes = Routes(spec, fields)
        self.concurrency = Concurrency(spec.concurrency, fields) if spec.concurrency else None
        if wrong := [read.field for read in fields.reads if read.reference.name != "input"]:
            name = wrong[0].removeprefix("trigger.")
            fields.error(name, Reason.REASON_REFERENCE_UNKNOWN, "it can read only `input`")
            fields.reads.clear()
        fields.choice("overlap", spec.overlap, Overlap.values())
        self.may_overlap = spec.overlap == OVERLAP_ALLOW
        if spec.HasField("event"):
            with fields.checking("event"):
                self.event = read_name(spec.event)
        if spec.HasField("cron"):
            self._read_schedule(spec, fields)
        elif spec.time_zone or spec.overlap:
            name = "time_zone" if spec.time_zone else "overlap"
            fields.error(name, Reason.REASON_FIELD_CONFLICT, "it only goes with `cron`")

    @property
    def reads_input(self) -> bool:
        return bool(self._schema or self._key or self.concurrency)

    def admit(self, input: Json, event: Event | None = None) -> str | None:
        """Checks the input and returns its key. Before the walk, so a refusal starts no run."""
        self.check_input(input)
        return self._key(scope_of(event) if event else bare_scope(input)) if self._key else None

    def check_input(self, input: Json) -> None:
        if self._schema:
            self._schema.check("input", input, Reason.REASON_INPUT_INVALID)
        if self.concurrency:
            self.concurrency.check(input)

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
        if self.concurrency and self.concurrency.has_key:
            message = "a scheduled run has no input to take a key from"
            fields.error("concurrency", Reason.REASON_FIELD_CONFLICT, message)
        if self._key:
            message = "a schedule needs no key: `overlap` says whether its runs may overlap"
            fields.error("key", Reason.REASON_FIELD_CONFLICT, message)
        elif self._schema:
            with fields.checking("input_schema"):
                self._schema.check("a scheduled run's input, {}", {}, Reason.REASON_FIELD_CONFLICT)


def key_in_use(key: str | None) -> Fault:
    message = f"another unfinished run has the key {quote(key or '')}"
    return Fault(Reason.REASON_KEY_IN_USE, message)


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
