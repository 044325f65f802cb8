"""The console's own words. Steps, failures and errors come from the engine, already translated."""

import tomllib
from functools import cache
from importlib.resources import files

# Each in its own language, so that its speaker can find it.
LANGUAGE_NAMES = {
    "en": "English",
    "it": "Italiano",
    "pt": "Português",
    "de": "Deutsch",
    "fr": "Français",
    "es": "Español",
    "nl": "Nederlands",
    "pl": "Polski",
    "sv": "Svenska",
}


@cache
def words(language: str) -> dict[str, dict[str, str]]:
    folder = files(__package__) / "catalogues"
    paths = (folder / f"{language}.toml", folder / "editor" / f"{language}.toml")
    return tomllib.loads("\n".join(path.read_text(encoding="utf-8") for path in paths))
