"""Saving a connection replaces all its secrets, and none can be read back first.

So the command line and the console both ask before they send a save that would drop one.
"""

from yarl import URL

from ripresa.v1 import admin_service_pb2 as pb


def secrets_of(connection: pb.Connection) -> set[str]:
    others = {"URL": connection.has_secret_url, "OAuth2": connection.uses_oauth2}
    return {*connection.credential_names, *(name for name, has in others.items() if has)}


def dropped_secrets(connection: pb.Connection, request: pb.SaveConnectionRequest) -> list[str]:
    saved = pb.Connection(
        credential_names=map(str.lower, request.credentials),
        has_secret_url=_has_path_or_query(request.origin),
        uses_oauth2=request.HasField("oauth2"),
    )
    return sorted(secrets_of(connection) - secrets_of(saved))


def _has_path_or_query(origin: str) -> bool:
    try:
        return URL(origin).raw_path_qs not in ("", "/")
    except ValueError:
        return True  # The engine refuses it and says why, so nothing is lost.
