"""Every setting, as a flag and as a `RIPRESA_*` variable. The services are handed plain values."""

from datetime import timedelta
from typing import Annotated, Any

import typer

from ripresa_cli.output import Problem


def _setting(name: str, help: str, **options: Any) -> Any:
    flag = "--" + name.lower().replace("_", "-")
    return typer.Option(flag, envvar=f"RIPRESA_{name}", help=help, **options)


def _clock(name: str, help: str) -> Any:
    return _setting(name, help, metavar="SECONDS", rich_help_panel="Clocks (can only be shortened)")


Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Address = Annotated[str, _setting("ADDRESS", "The engine's HOST:PORT.")]
Token = Annotated[str, _setting("TOKEN", "A bearer token.", show_default=False)]
DatabaseUrl = Annotated[str, _setting("DATABASE_URL", "PostgreSQL 14 or later.")]
HttpAllow = Annotated[
    str, _setting("HTTP_ALLOW", "Private networks that http nodes may reach, with commas between.")
]
SmtpUrl = Annotated[str, _setting("SMTP_URL", "smtp://USER:PASSWORD@HOST:PORT, or smtps://…")]
MailFrom = Annotated[str, _setting("MAIL_FROM", "The sender of all mail.")]
SecretKeys = Annotated[
    str, _setting("SECRET_KEYS", "Keys for connections' credentials. The first encrypts.")
]
Retention = Annotated[
    str, _setting("RETENTION", "How long finished runs are kept, such as 30d. Default: for good.")
]
Processes = Annotated[
    int, _setting("PROCESSES", "How many engines share the port.", min=1, max=256)
]
RunLimit = Annotated[
    int,
    _setting(
        "RUN_LIMIT", "Runs in progress in one process; half of it for any one organisation.", min=2
    ),
]
MemoryLimit = Annotated[
    str, _setting("MEMORY_LIMIT", "The most memory for one process: bytes, or like 2GB or 1536Mi.")
]
TlsCert = Annotated[str, _setting("TLS_CERT", "The engine's certificate chain, a PEM file.")]
TlsKey = Annotated[str, _setting("TLS_KEY", "Its key, a PEM file.")]
TlsClientCa = Annotated[str, _setting("TLS_CLIENT_CA", "Callers must show a certificate by this.")]
Plaintext = Annotated[bool, _setting("PLAINTEXT", "Allow no TLS beyond loopback.")]
MetricsAddress = Annotated[str, _setting("METRICS_ADDRESS", "HOST:PORT for Prometheus to scrape.")]
OtlpEndpoint = Annotated[str, _setting("OTLP_ENDPOINT", "Where traces go: http(s)://HOST:4317.")]
ConsoleUrl = Annotated[str, _setting("CONSOLE_URL", "Where people reach the console: https://HOST")]
ConsoleAddress = Annotated[str, _setting("CONSOLE_ADDRESS", "The HOST:PORT that it listens on.")]
ConsoleKey = Annotated[str, _setting("CONSOLE_KEY", "Seals sessions. Default: new at each start.")]
PassLimit = Annotated[int, _setting("PASS_LIMIT", "Passes of one loop.", min=100, max=1_000_000)]
VisitLimit = Annotated[int, _setting("VISIT_LIMIT", "Visits in one run.", min=500, max=1_000_000)]

ChildFallbackSeconds = Annotated[
    str, _clock("CHILD_FALLBACK_SECONDS", "Between a parent's looks for its child: 86400.")
]
ClaimSeconds = Annotated[str, _clock("CLAIM_SECONDS", "How long a claim lasts: 30, at least 2.")]
InlineDelaySeconds = Annotated[str, _clock("INLINE_DELAY_SECONDS", "Sleep in place up to: 30.")]
PollSeconds = Annotated[str, _clock("POLL_SECONDS", "Between two looks for due waits: 1.")]
RetryBaseSeconds = Annotated[str, _clock("RETRY_BASE_SECONDS", "The first back-off: 60.")]


def shortened(text: str, production: float, least: float = 0.001) -> timedelta:
    """A clock's setting. Anything but a shorter, positive time gives the production one."""
    try:
        seconds = float(text)
    except ValueError:
        seconds = production
    return timedelta(seconds=max(seconds, least) if 0 < seconds < production else production)


def claim_length(text: str) -> timedelta:
    return shortened(text, 30, least=2)


def clean_token(text: str) -> str:
    """A token read from a file often ends in a line break, which a header cannot hold."""
    if not (text.isascii() and text.strip().isprintable()):
        raise Problem("the token holds characters that no token has")
    return text.strip()


def host_and_port(name: str, address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65_536):
        raise Problem(f"write {name} as HOST:PORT, not {address!r}")
    return host.strip("[]"), int(port)
