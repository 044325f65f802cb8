"""What validation says of a graph. Both a result and an error can hold it."""

from typing import Literal

from ripresa.names import word
from ripresa.view import Field, View, each


class Finding(View):
    reason = Field[str](word)
    severity = Field[Literal["error", "warning"]](word)
    node_id = Field[str]()
    field = Field[str]()
    message = Field[str]()
    chain = Field[list[str]](each(str))
