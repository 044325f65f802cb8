-- Users' text is bytea wherever it may hold NUL, which text and jsonb refuse.
-- The tables that every run writes have no foreign keys: each would lock the row that it points
-- to, and all of an organisation's runs point to the same few rows.

CREATE TABLE ripresa.organisations (
    id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE
);

CREATE TABLE ripresa.members (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    organisation_id bigint NOT NULL REFERENCES ripresa.organisations,
    name            text NOT NULL,
    roles           text[] NOT NULL
        CHECK (roles <@ '{viewer, starter, author, operator, approver, admin}'),
    UNIQUE (organisation_id, name)
);

CREATE TABLE ripresa.tokens (
    hash            bytea PRIMARY KEY,  -- SHA-256. The token itself is never stored.
    kind            text NOT NULL CHECK (kind IN ('member', 'worker')),
    organisation_id bigint REFERENCES ripresa.organisations,
    member_id       bigint REFERENCES ripresa.members ON DELETE CASCADE,
    created_at      timestamptz NOT NULL DEFAULT now(),
    expires_at      timestamptz,
    revoked_at      timestamptz,
    -- The worker serves every organisation.
    CHECK (num_nulls(organisation_id, member_id) = CASE kind WHEN 'worker' THEN 2 ELSE 0 END)
);
CREATE INDEX tokens_by_member ON ripresa.tokens (member_id);

CREATE TABLE ripresa.flows (
    organisation_id bigint NOT NULL REFERENCES ripresa.organisations,
    name            text NOT NULL,
    version         integer NOT NULL,  -- The newest.
    digest          bytea NOT NULL,    -- Of the newest, to tell a save that changes nothing.
    PRIMARY KEY (organisation_id, name)
);

-- Never updated.
CREATE TABLE ripresa.flow_versions (
    organisation_id bigint NOT NULL REFERENCES ripresa.organisations,
    name            text NOT NULL,
    version         integer NOT NULL,
    graph           bytea NOT NULL,  -- ripresa.v1.Graph
    saved_by        text NOT NULL,
    saved_at        timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (organisation_id, name, version)
);

-- Written when a run starts and when it ends. What changes in between is in `waits`.
CREATE TABLE ripresa.runs (
    id              uuid PRIMARY KEY,
    organisation_id bigint NOT NULL,
    flow            text NOT NULL,
    version         integer NOT NULL,  -- 0 for an inline graph.
    graph           bytea,             -- An inline graph.
    request_id      text,
    labels          jsonb NOT NULL,
    input           bytea NOT NULL,    -- JSON
    started_by      text NOT NULL,
    started_at      timestamptz NOT NULL,
    outcome         text CHECK (outcome IN ('succeeded', 'failed')),
    output          bytea,             -- JSON
    reason          text,              -- Why it failed,
    message         bytea,
    node_id         text,              -- and where.
    continuation    bytea,
    ended_at        timestamptz
);
CREATE UNIQUE INDEX runs_by_request ON ripresa.runs (organisation_id, request_id)
    WHERE request_id IS NOT NULL;

-- Epoch 0 is a run's first claim. Every later one comes from here, so none is ever used twice.
CREATE SEQUENCE ripresa.epochs;

-- Exactly one row for each unfinished run.
CREATE TABLE ripresa.waits (
    run_id          uuid PRIMARY KEY,
    organisation_id bigint NOT NULL,
    depth           smallint NOT NULL DEFAULT 0,  -- Rows are locked in order of (depth, run_id).
    state           text NOT NULL CHECK (state IN ('waiting', 'claimed')),
    -- A delay's end, a deadline, the next attempt, the lapse of a claim: all are this one column.
    wake_at         timestamptz NOT NULL,
    epoch           bigint NOT NULL,   -- Changes whenever the row changes hands.
    commits         integer NOT NULL,  -- The number of the last commit that landed.
    attempts        smallint NOT NULL DEFAULT 0,  -- Resumes that broke, in a row.
    nudged          boolean NOT NULL DEFAULT false,
    last_error      text NOT NULL DEFAULT '',
    -- What it waits for, so that this can be shown without reading the continuation.
    node_id         text NOT NULL,
    kind            text NOT NULL,
    approval_id     uuid,
    continuation    bytea NOT NULL  -- ripresa.v1.Continuation
) WITH (
    -- Dead rows at the head of the index slow every pick, however many runs are parked behind.
    autovacuum_vacuum_scale_factor = 0,
    autovacuum_vacuum_threshold = 5000
);
CREATE INDEX waits_by_wake_at ON ripresa.waits (wake_at);

-- Each row holds steps that follow one another. The key stops any being written twice.
CREATE TABLE ripresa.steps (
    run_id          uuid NOT NULL,
    last_position   integer NOT NULL,
    organisation_id bigint NOT NULL,
    steps           bytea NOT NULL,  -- MessagePack
    PRIMARY KEY (run_id, last_position)
);

-- The record of what was asked and decided. It names its run, flow and members, and needs none.
CREATE TABLE ripresa.approvals (
    id                 uuid PRIMARY KEY,
    organisation_id    bigint NOT NULL,
    run_id             uuid NOT NULL,
    flow               text NOT NULL,
    version            integer NOT NULL,
    node_id            text NOT NULL,
    title              bytea NOT NULL,
    description        bytea NOT NULL,
    requested_by       text NOT NULL,
    requested_at       timestamptz NOT NULL,
    deadline           timestamptz NOT NULL,
    outcome_on_timeout text NOT NULL,
    outcome            text NOT NULL DEFAULT 'pending'
        CHECK (outcome IN ('pending', 'approved', 'rejected', 'skipped', 'withdrawn')),
    timed_out          boolean NOT NULL DEFAULT false,
    decided_by         text,
    comment            bytea,
    settled_at         timestamptz
);
