"""The command line's way to an engine."""

import os
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ripresa import Client

# Someone is watching, so an engine that is away is reported soon.
_PATIENCE_SECONDS = 2


def connect(address: str, token: str) -> "Client":
    from ripresa import Client

    language = re.match(r"[A-Za-z_-]+", os.environ.get("RIPRESA_LANGUAGE", ""))
    return Client(address, token, language=language and language[0], patience=_PATIENCE_SECONDS)
