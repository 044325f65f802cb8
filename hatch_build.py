"""Completes this package's metadata from the client's, so that no bound is written twice.

The package contains the client instead of depending on it. Neither is on a public index, so a
dependency by name would install whatever a stranger had put there.
"""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class IncludeClient(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        path = Path(self.root, "clients/python/pyproject.toml")
        client = tomllib.loads(path.read_text(encoding="utf-8"))["project"]
        metadata["version"] = client["version"]
        metadata["requires-python"] = client["requires-python"]
        metadata["dependencies"] = [*client["dependencies"], *self.config["dependencies"]]
