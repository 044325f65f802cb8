"""A continuation as it is stored: the `ripresa.v1.Continuation` message, and its prefixes' rows."""

from engine_service.core.walk.stored.reading import FORMATS as FORMATS
from engine_service.core.walk.stored.reading import OnAnotherVersion as OnAnotherVersion
from engine_service.core.walk.stored.reading import Unreadable as Unreadable
from engine_service.core.walk.stored.reading import handed_over_undos as handed_over_undos
from engine_service.core.walk.stored.reading import load as load
from engine_service.core.walk.stored.reading import parse as parse
from engine_service.core.walk.stored.showing import parse_whole as parse_whole
from engine_service.core.walk.stored.showing import strands_of as strands_of
from engine_service.core.walk.stored.writing import Snapshot as Snapshot
from engine_service.core.walk.stored.writing import as_message as as_message
from engine_service.core.walk.stored.writing import snapshot as snapshot
from engine_service.core.walk.stored.writing import with_only_undos as with_only_undos
