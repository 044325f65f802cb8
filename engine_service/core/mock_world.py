"""The world of a simulation: it finds each wait's mock, and records what was asked."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime

from engine_service.core import mocks, needs
from engine_service.core.faults import Fault, quote
from engine_service.core.recording import Recording
from engine_service.core.walk import undos
from engine_service.core.walk.continuation import Wait
from ripresa.v1.engine_service_pb2 import Mock
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import Failure

# An undo needs no mock.
_SUCCESS = [Mock(output_json="{}")]


class Halt(Exception):
    """Ends the whole simulation. Unlike a node's failure, no `error` wire can take it."""

    def __init__(self, reason: Reason.ValueType, message: str, node_id: str = "") -> None:
        self.failure = Failure(reason=reason, message=message, node_id=node_id)


class MockWorld:
    def __init__(self, given: Mapping[str, Sequence[Mock]], recording: Recording) -> None:
        self._given, self._recording = given, recording
        # By name: each visit takes the next of its mocks, and the last one serves for the rest.
        self._visits = Counter[str]()
        # By run and position, since all of a visit's attempts have the same mock.
        self._chosen: dict[tuple[str, int], Mock] = {}

    def answer(self, run_id: str, prefix: str, wait: Wait, now: datetime) -> mocks.Mocked | None:
        """`None` for a sub-flow that has no mock, and so is to be run.

        `prefix` comes before the node's id in the name of its mock. A `Fault` fails the node.
        """
        visit, node, need = wait.visit, wait.visit.node, wait.need
        assert need
        name, which = prefix + node.id, (run_id, visit.position)
        if node.is_undo:
            name = f"{undos.name_of(node) or name}.undo"
        if isinstance(need, needs.Effect | needs.Call):
            try:
                self._recording.note(name, need, which)
            except Fault as fault:
                raise Halt(fault.reason, fault.message, node.id) from None
        usual = _SUCCESS if node.is_undo and isinstance(need, needs.Effect) else None
        if not (given := self._given.get(name, usual)):
            if isinstance(need, needs.Call):
                return None
            raise Halt(Reason.REASON_MOCK_MISSING, f"{quote(name)} has no mock", node.id)
        if which not in self._chosen:
            self._visits[name] += 1
            self._chosen[which] = given[min(self._visits[name], len(given)) - 1]
        try:
            mocked = mocks.answer(need, self._chosen[which], visit.failures, now)
        except mocks.BadForm as bad:
            raise Halt(bad.fault.reason, bad.fault.message) from None
        except mocks.BadStatus:
            message = f"the `status` in the mock of {quote(name)} must be a whole number, unquoted"
            raise Halt(Reason.REASON_MOCK_MISSING, message, node.id) from None
        if mocked is None:
            message = f"the mock of {quote(name)} does not suit a node of its kind"
            raise Halt(Reason.REASON_MOCK_MISSING, message, node.id)
        return mocked
