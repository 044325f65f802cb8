"""What all of an engine's walks share."""

import asyncio
from dataclasses import dataclass, field
from datetime import timedelta

from engine_service.core.addresses import MailDomains
from engine_service.core.limits import Limits
from engine_service.effects.agent import AgentClient
from engine_service.effects.http import HttpClient
from engine_service.effects.mail import Mailer
from engine_service.effects.oauth2 import OAuth2Client
from engine_service.effects.openid import Provider
from engine_service.runtime.admission import Admission
from engine_service.runtime.background.allocator import Allocator
from engine_service.runtime.background.hints import Hints
from engine_service.runtime.clock import Clock
from engine_service.runtime.dispatcher import Dispatcher
from engine_service.runtime.driving.claims import Claims
from engine_service.runtime.graphs import Graphs
from engine_service.runtime.watching.watchers import Watchers
from engine_service.store import Store
from engine_service.store.vault import Vault
from engine_service.tasks import Tasks
from engine_service.telemetry import Metrics, Traces


@dataclass(frozen=True, slots=True)
class Services:
    store: Store
    http: HttpClient
    oauth2: OAuth2Client
    agents: AgentClient
    mailer: Mailer | None
    mail_domains: MailDomains
    vault: Vault
    limits: Limits
    # How often a parent looks for a child that has not announced its end.
    child_fallback: timedelta
    clock: Clock
    claims: Claims
    graphs: Graphs
    hints: Hints
    dispatcher: Dispatcher
    allocator: Allocator
    watchers: Watchers
    admission: Admission
    metrics: Metrics
    traces: Traces
    # With one, an approval's mail holds a link to it.
    console_url: str
    # What webhooks' URLs begin with.
    webhook_url: str
    # With one, people can sign in by OpenID Connect.
    provider: Provider | None
    walks: Tasks = field(default_factory=Tasks)
    # Set when the engine is asked to stop: every walk hands its run back at its next commit.
    draining: asyncio.Event = field(default_factory=asyncio.Event)
    # Set while none of its keys opens the stored credentials: it leaves due runs to other engines.
    lacks_key: asyncio.Event = field(default_factory=asyncio.Event)
