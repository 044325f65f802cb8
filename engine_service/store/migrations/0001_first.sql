-- Users' text is bytea wherever it may hold NUL, which text and jsonb refuse.
-- Every uuid is of version 7, so the order of ids is the order in time.
-- The tables that every run writes have no foreign key to organisations or flows: it would lock
-- the row that it points to, and all of an organisation's runs point to the same few rows.
-- An index for lists ends in a key, and a plan made while its table was small might read all of it to
-- find one row by that key. A predicate that is always true prevents this: only a list implies it.

CREATE FUNCTION ripresa.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'this row of % is a record, and cannot be changed', TG_TABLE_NAME;
END $$;

CREATE TABLE ripresa.organisations (
    id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE
);

CREATE TABLE ripresa.members (
    organisation_id bigint NOT NULL REFERENCES ripresa.organisations,
    name            text COLLATE "C" NOT NULL,
    roles           text[] NOT NULL
        CHECK (roles <@ '{viewer, starter, author, operator, approver, admin}'),
    email           text NOT NULL,
    locale          text NOT NULL,
    PRIMARY KEY (organisation_id, name)
);
CREATE INDEX members_who_approve ON ripresa.members (organisation_id) WHERE roles @> '{approver}';

CREATE TABLE ripresa.tokens (
    id              uuid PRIMARY KEY,
    hash            bytea NOT NULL UNIQUE,  -- SHA-256. The token itself is never stored.
    -- A worker's or the owner's token has no organisation, and `member` says which it is.
    organisation_id bigint,
    member          text COLLATE "C" NOT NULL,
    description     text NOT NULL,
    may_act_for     boolean NOT NULL,
    may_decide_for  boolean NOT NULL,
    approval_id     uuid,  -- Set for the link in a mail, which is good for that approval alone.
    created_at      timestamptz NOT NULL DEFAULT now(),
    expires_at      timestamptz,
    revoked_at      timestamptz,
    FOREIGN KEY (organisation_id, member) REFERENCES ripresa.members ON DELETE CASCADE,
    CHECK (organisation_id IS NOT NULL OR member IN ('worker', 'owner'))
);
CREATE INDEX tokens_by_member ON ripresa.tokens (organisation_id, member);
CREATE INDEX links_by_expiry ON ripresa.tokens (expires_at) WHERE approval_id IS NOT NULL;

CREATE TABLE ripresa.audit (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    organisation_id bigint NOT NULL,  -- 0 for what the owner does outside them.
    at              timestamptz NOT NULL DEFAULT now(),
    actor           text NOT NULL,
    via             text NOT NULL,
    action          text NOT NULL,
    subject         text NOT NULL,
    detail          text NOT NULL  -- JSON
);
CREATE INDEX audit_by_organisation ON ripresa.audit (organisation_id, id);
CREATE TRIGGER keep BEFORE UPDATE OR DELETE ON ripresa.audit
    FOR EACH ROW EXECUTE FUNCTION ripresa.refuse_change();

CREATE TABLE ripresa.connections (
    organisation_id  bigint NOT NULL REFERENCES ripresa.organisations,
    name             text COLLATE "C" NOT NULL,
    origin           text NOT NULL,
    credential_names text[] NOT NULL,
    credentials      bytea,  -- Encrypted; see vault.py.
    PRIMARY KEY (organisation_id, name)
);

-- A deleted flow keeps its row and its versions, for the runs that are still on them.
CREATE TABLE ripresa.flows (
    organisation_id bigint NOT NULL REFERENCES ripresa.organisations,
    name            text COLLATE "C" NOT NULL,
    -- The versions that can be started. There are none while `oldest` is past `newest`.
    oldest          integer NOT NULL DEFAULT 1,
    newest          integer NOT NULL DEFAULT 0,
    event           text,
    -- A schedule is its next run, parked at its trigger until `tick`.
    schedule        text,
    tick            timestamptz,
    next_run_id     uuid,
    last_run_id     uuid,
    PRIMARY KEY (organisation_id, name)
);
CREATE INDEX flows_by_event ON ripresa.flows (organisation_id, event) WHERE event IS NOT NULL;

-- Never updated.
CREATE TABLE ripresa.flow_versions (
    organisation_id bigint NOT NULL REFERENCES ripresa.organisations,
    name            text COLLATE "C" NOT NULL,
    version         integer NOT NULL,
    graph           bytea NOT NULL,  -- ripresa.v1.Graph
    calls           jsonb NOT NULL,  -- Its sub-flows, as pairs of name and version.
    saved_by        text NOT NULL,
    saved_via       text NOT NULL,
    saved_at        timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (organisation_id, name, version)
);

-- Written when a run starts and when it ends. What changes in between is in `waits`.
CREATE TABLE ripresa.runs (
    id              uuid PRIMARY KEY,
    organisation_id bigint NOT NULL,
    flow            text COLLATE "C" NOT NULL,
    version         integer NOT NULL,  -- 0 for an inline graph.
    graph           bytea,             -- An inline graph.
    request_id      text COLLATE "C",
    key             text COLLATE "C",
    labels          jsonb NOT NULL,
    input           bytea NOT NULL,    -- JSON
    parent_run_id   uuid REFERENCES ripresa.runs ON DELETE SET NULL,
    -- The flows of the runs above it. Stored, because a deleted parent cannot be asked.
    callers         text[] NOT NULL,
    started_by      text NOT NULL,
    started_via     text NOT NULL,
    started_at      timestamptz NOT NULL,
    outcome         text COLLATE "C" NOT NULL
        CHECK (outcome IN ('unfinished', 'succeeded', 'failed', 'cancelled')),
    output          bytea,             -- JSON
    reason          text,              -- Why it failed,
    message         bytea,
    node_id         text,              -- and where.
    continuation    bytea,             -- Where it stood, unless it succeeded.
    ended_at        timestamptz
);
CREATE UNIQUE INDEX runs_by_request ON ripresa.runs (organisation_id, request_id)
    WHERE request_id IS NOT NULL;
CREATE UNIQUE INDEX runs_holding_key ON ripresa.runs (organisation_id, flow, key)
    WHERE key IS NOT NULL AND outcome = 'unfinished';
CREATE INDEX runs_by_key ON ripresa.runs (organisation_id, flow, key, ended_at)
    WHERE key IS NOT NULL;
CREATE INDEX runs_by_outcome ON ripresa.runs (organisation_id, outcome, id) WHERE organisation_id > 0;
CREATE INDEX runs_by_flow ON ripresa.runs (organisation_id, flow, outcome, id)
    WHERE organisation_id > 0;
CREATE INDEX runs_by_parent ON ripresa.runs (parent_run_id) WHERE parent_run_id IS NOT NULL;
CREATE INDEX runs_by_label ON ripresa.runs USING gin (labels jsonb_path_ops)
    WITH (gin_pending_list_limit = 256) WHERE labels <> '{}';

-- Requests that were given the run that held their key. Sent again, they get that run again.
CREATE TABLE ripresa.joined_requests (
    organisation_id bigint NOT NULL,
    request_id      text COLLATE "C" NOT NULL,
    run_id          uuid NOT NULL,
    input           bytea NOT NULL,
    PRIMARY KEY (organisation_id, request_id)
);
CREATE INDEX joined_requests_by_run ON ripresa.joined_requests (run_id);

-- Epoch 0 is a run's first claim. Every later one comes from here, so none is ever used twice.
CREATE SEQUENCE ripresa.epochs;

-- Exactly one row for each unfinished run.
CREATE TABLE ripresa.waits (
    run_id          uuid PRIMARY KEY,
    organisation_id bigint NOT NULL,
    depth           smallint NOT NULL,  -- Rows are locked in order of (depth, run_id).
    state           text NOT NULL CHECK (state IN ('waiting', 'claimed')),
    -- A delay's end, a deadline, the next attempt, the lapse of a claim: all are this one column.
    wake_at         timestamptz NOT NULL,
    epoch           bigint NOT NULL,   -- Changes whenever the row changes hands.
    commits         integer NOT NULL,  -- The number of the last commit that landed.
    attempts        smallint NOT NULL, -- Resumes that broke, in a row.
    nudged          boolean NOT NULL,
    last_error      text NOT NULL,
    -- What it waits for, so that this is known without reading the continuation.
    node_id         text NOT NULL,
    kind            text NOT NULL,
    approval_id     uuid,
    -- No foreign key: the commit of a parent whose child was just deleted must not fail.
    child_run_id    uuid,
    continuation    bytea NOT NULL,  -- ripresa.v1.Continuation
    -- To its callers a run waits for its approval even while an engine holds it to send the mail.
    parked          boolean GENERATED ALWAYS AS (state = 'waiting' OR kind = 'approval') STORED
) WITH (
    -- Dead rows at the head of the index slow every pick, however many runs are parked behind.
    autovacuum_vacuum_scale_factor = 0,
    autovacuum_vacuum_threshold = 5000
);
CREATE INDEX waits_by_wake_at ON ripresa.waits (wake_at);
CREATE INDEX waits_by_organisation ON ripresa.waits (organisation_id, wake_at);
CREATE INDEX waits_in_back_off ON ripresa.waits (attempts) WHERE attempts > 0;

-- Each row holds steps that follow one another. The key stops any being written twice.
CREATE TABLE ripresa.steps (
    run_id          uuid NOT NULL,
    last_position   integer NOT NULL,
    organisation_id bigint NOT NULL,
    steps           bytea NOT NULL,  -- MessagePack
    PRIMARY KEY (run_id, last_position)
);

CREATE TABLE ripresa.signals (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    organisation_id bigint NOT NULL,
    run_id          uuid NOT NULL,
    name            text NOT NULL,
    payload         bytea,  -- JSON. NULL once taken: the row stays, so that a resend is known.
    request_id      text,
    digest          bytea NOT NULL,
    received_at     timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX signals_by_run ON ripresa.signals (run_id, id) WHERE run_id IS NOT NULL;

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
    form               bytea,
    quorum             smallint NOT NULL,
    four_eyes          boolean NOT NULL,
    eligible           text[] NOT NULL,
    requested_by       text NOT NULL,
    requested_via      text NOT NULL,
    requested_at       timestamptz NOT NULL,
    deadline           timestamptz NOT NULL,
    outcome_on_timeout text NOT NULL,
    -- A vote counts only if this is still what its sender saw.
    votes              smallint NOT NULL DEFAULT 0,
    outcome            text COLLATE "C" NOT NULL DEFAULT 'pending'
        CHECK (outcome IN ('pending', 'approved', 'rejected', 'skipped', 'withdrawn')),
    timed_out          boolean NOT NULL DEFAULT false,
    settled_at         timestamptz
);
CREATE INDEX approvals_by_outcome ON ripresa.approvals (organisation_id, outcome, id)
    WHERE organisation_id > 0;
CREATE INDEX approvals_by_run ON ripresa.approvals (run_id);
CREATE TRIGGER keep BEFORE UPDATE OR DELETE ON ripresa.approvals
    FOR EACH ROW WHEN (OLD.outcome <> 'pending') EXECUTE FUNCTION ripresa.refuse_change();

-- Never updated.
CREATE TABLE ripresa.votes (
    approval_id     uuid NOT NULL,
    number          smallint NOT NULL,
    id              uuid NOT NULL,
    organisation_id bigint NOT NULL,
    member          text COLLATE "C" NOT NULL,
    via             text NOT NULL,
    approves        boolean NOT NULL,
    comment         bytea NOT NULL,
    form            bytea,
    cast_at         timestamptz NOT NULL,
    PRIMARY KEY (approval_id, number)
);
CREATE INDEX votes_by_member ON ripresa.votes (organisation_id, member, id) WHERE organisation_id > 0;
CREATE TRIGGER keep BEFORE UPDATE OR DELETE ON ripresa.votes
    FOR EACH ROW EXECUTE FUNCTION ripresa.refuse_change();

-- A member's inbox: a row for each vote that a pending approval could still get.
CREATE TABLE ripresa.ballots (
    approval_id     uuid NOT NULL,
    member          text COLLATE "C" NOT NULL,
    organisation_id bigint NOT NULL,
    mails           smallint NOT NULL DEFAULT 0,  -- The request, and then each reminder.
    PRIMARY KEY (approval_id, member)
);
CREATE INDEX ballots_by_member ON ripresa.ballots (organisation_id, member, approval_id)
    WHERE organisation_id > 0;
