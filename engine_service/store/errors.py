"""What the store raises when PostgreSQL refuses a statement that it would refuse again.

Trouble that may pass is `database.Unavailable` instead.
"""


class StoreError(Exception):
    """Its text is PostgreSQL's own and may quote data, so callers are shown only `kind`."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(str(cause))
        self.kind = type(cause).__name__


class KeyTaken(StoreError):
    """Another unfinished run of the flow has this run's key."""


class MemberDeleted(StoreError):
    """The member for whom a token was to be made no longer exists."""


BY_CONSTRAINT = {
    "runs_holding_key": KeyTaken,
    "tokens_organisation_id_member_fkey": MemberDeleted,
}
