from typing import NamedTuple


class Settings(NamedTuple):
    host: str
    port: int
    # Whether people reach it through a proxy that speaks HTTPS.
    is_https: bool
    key: str
    webhooks_only: bool
