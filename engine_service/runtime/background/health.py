"""Whether this engine can do its work: it has its database, and the key to what is stored there."""

from grpc_health.v1 import health, health_pb2

from engine_service.logs import log
from engine_service.runtime.services import Services
from engine_service.store.database import Unavailable

_STATUSES = health_pb2.HealthCheckResponse


class Health:
    def __init__(self, services: Services, service_names: list[str]) -> None:
        self._services, self._names = services, ["", *service_names]
        self.statuses = health.aio.HealthServicer()
        self._has_database: bool | None = None
        self._is_serving: bool | None = None

    async def check_database(self) -> None:
        """Asks the database for its time, which also sets this engine's clock."""
        services = self._services
        try:
            services.clock.observe(await services.store.database.now())
            if services.metrics.is_on:
                in_progress = sum(services.admission.runs.taken.values())
                services.metrics.queue_seen(*await services.store.waits.lag(), in_progress)
                services.metrics.memory_seen(services.admission.memory.used_part)
        except Unavailable:
            await self._note_database(is_up=False)
            raise
        await self._note_database(is_up=True)

    async def check_keys(self) -> None:
        """Only an engine that can open no credential at all is unhealthy.

        One connection that was sealed under a lost key must not stop every organisation's runs.
        """
        services = self._services
        lacks_key = not await services.store.connections.opens_any(services.vault)
        if lacks_key and not services.lacks_key.is_set():
            log.error(
                "no key in RIPRESA_SECRET_KEYS opens the stored credentials, so this engine resumes"
                " no run; restart it with the right key, or save the connections again"
            )
        (services.lacks_key.set if lacks_key else services.lacks_key.clear)()
        await self._publish()

    async def _note_database(self, *, is_up: bool) -> None:
        if is_up and self._has_database is False:
            log.warning("the database is back")
        self._has_database = is_up
        self._services.metrics.database_seen(is_up=is_up)
        await self._publish()

    async def _publish(self) -> None:
        is_serving = bool(self._has_database) and not self._services.lacks_key.is_set()
        if is_serving != self._is_serving:
            self._is_serving = is_serving
            self._services.metrics.health_seen(is_serving=is_serving)
            for name in self._names:
                await self.statuses.set(
                    name, _STATUSES.SERVING if is_serving else _STATUSES.NOT_SERVING
                )
