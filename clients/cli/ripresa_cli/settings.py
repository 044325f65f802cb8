"""Every setting, as a flag and as a `RIPRESA_*` variable. The services are handed plain values."""

from typing import Annotated, Any

import typer

from ripresa_cli.commands.arguments import not_empty


def _setting(name: str, help: str, **options: Any) -> Any:
    flag = "--" + name.lower().replace("_", "-")
    return typer.Option(flag, envvar=f"RIPRESA_{name}", help=help, **options)


def _clock(name: str, help: str) -> Any:
    return _setting(name, f"{help} It can only be shortened.", metavar="SECONDS")


Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Address = Annotated[str, _setting("ADDRESS", "The engine's HOST:PORT.")]
Token = Annotated[str, _setting("TOKEN", "A bearer token.", show_default=False)]
# PostgreSQL's client library would take an empty one for the machine's default database.
DatabaseUrl = Annotated[
    str, _setting("DATABASE_URL", "PostgreSQL 14 or later.", callback=not_empty)
]
DevDatabaseUrl = Annotated[
    str, _setting("DATABASE_URL", "PostgreSQL 14 or later. Default: a private one.")
]
HttpAllow = Annotated[
    str, _setting("HTTP_ALLOW", "Private networks that http nodes may reach, with commas between.")
]
SmtpUrl = Annotated[str, _setting("SMTP_URL", "smtp://USER:PASSWORD@HOST:PORT, or smtps://…")]
MailFrom = Annotated[str, _setting("MAIL_FROM", "The sender of all mail.")]
MailDomains = Annotated[
    str, _setting("MAIL_DOMAINS", "Outside domains that flows may mail, with commas between.")
]
SecretKeys = Annotated[
    str, _setting("SECRET_KEYS", "Keys for secrets and sensitive nodes. The first encrypts.")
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
WebhookUrl = Annotated[
    str, _setting("WEBHOOK_URL", "Where senders reach webhooks. Default: the console's URL.")
]
OidcIssuer = Annotated[
    str, _setting("OIDC_ISSUER", "The URL of the OpenID Connect provider that signs people in.")
]
OidcClientId = Annotated[str, _setting("OIDC_CLIENT_ID", "The client's id at that provider.")]
OidcClientSecret = Annotated[str, _setting("OIDC_CLIENT_SECRET", "Its secret, if it has one.")]
OidcName = Annotated[
    str, _setting("OIDC_NAME", "What people call the provider. Default: its host.")
]
WebhooksOnly = Annotated[bool, _setting("WEBHOOKS_ONLY", "Serve webhooks, and no page.")]
ConsoleAddress = Annotated[str, _setting("CONSOLE_ADDRESS", "The HOST:PORT that it listens on.")]
ConsoleKey = Annotated[
    str, _setting("CONSOLE_KEY", "Encrypts its cookies. Default: new at each start.")
]
PassLimit = Annotated[int, _setting("PASS_LIMIT", "Passes of one loop.", min=100, max=1_000_000)]
VisitLimit = Annotated[int, _setting("VISIT_LIMIT", "Visits in one run.", min=500, max=1_000_000)]
PassCap = Annotated[
    int, _setting("PASS_CAP", "The most passes that a flow can ask for.", min=100, max=1_000_000)
]
VisitCap = Annotated[
    int, _setting("VISIT_CAP", "The most visits that a flow can ask for.", min=500, max=1_000_000)
]
WaitCapDays = Annotated[
    int, _setting("WAIT_CAP_DAYS", "The longest wait that a flow can ask for.", min=30, max=400)
]

ChildFallbackSeconds = Annotated[
    str, _clock("CHILD_FALLBACK_SECONDS", "Between a parent's looks for its child: 86400.")
]
ClaimSeconds = Annotated[str, _clock("CLAIM_SECONDS", "How long a claim lasts: 30, at least 2.")]
InlineDelaySeconds = Annotated[str, _clock("INLINE_DELAY_SECONDS", "Sleep in place up to: 30.")]
PollSeconds = Annotated[str, _clock("POLL_SECONDS", "Between two looks for due waits: 1.")]
RetryBaseSeconds = Annotated[str, _clock("RETRY_BASE_SECONDS", "The first back-off: 60.")]
