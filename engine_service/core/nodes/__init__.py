"""The node kinds, one module each, by their names in `graph.proto`."""

from collections.abc import Callable
from typing import Any

from engine_service.core.nodes.action import Action
from engine_service.core.nodes.approval import Approval
from engine_service.core.nodes.break_ import Break
from engine_service.core.nodes.condition import Condition
from engine_service.core.nodes.delay import Delay
from engine_service.core.nodes.end import End
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.foreach import Foreach
from engine_service.core.nodes.http import Http
from engine_service.core.nodes.join import Join
from engine_service.core.nodes.log import Log
from engine_service.core.nodes.node import Node
from engine_service.core.nodes.notify import Notify
from engine_service.core.nodes.parallel import Parallel
from engine_service.core.nodes.repeat import Repeat
from engine_service.core.nodes.set import Set
from engine_service.core.nodes.signal import Signal
from engine_service.core.nodes.subflow import Subflow
from engine_service.core.nodes.switch import Switch
from engine_service.core.nodes.trigger import Trigger
from ripresa import kinds

KINDS: dict[str, Callable[[Any, Fields], Node]] = {
    "trigger": Trigger,
    "set": Set,
    "condition": Condition,
    "switch": Switch,
    "log": Log,
    "join": Join,
    "foreach": Foreach,
    "repeat": Repeat,
    "break": Break,
    "end": End,
    "delay": Delay,
    "approval": Approval,
    "http": Http,
    "signal": Signal,
    "notify": Notify,
    "subflow": Subflow,
    "action": Action,
    "parallel": Parallel,
}
if _odd := KINDS.keys() ^ kinds.KINDS.keys():
    raise TypeError(f"a kind of node needs both a message and a class: {', '.join(_odd)}")
