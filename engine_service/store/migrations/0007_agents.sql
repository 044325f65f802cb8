-- Agents that call in.

-- One attempt at an `action` node, from the commit that begins it to the commit that takes its
-- answer. sql/commands.sql lists its states.
CREATE TABLE ripresa.commands (
    run_id          uuid NOT NULL,
    id              uuid NOT NULL,
    organisation_id bigint NOT NULL,
    connection      text COLLATE "C" NOT NULL,
    name            bytea NOT NULL,
    arguments       bytea NOT NULL,  -- JSON
    idempotency_key text NOT NULL,
    trace_parent    text NOT NULL,
    timeout         interval NOT NULL,
    at_most_once    boolean NOT NULL,
    sensitive       boolean NOT NULL,
    -- If set, `arguments` and `answer` are encrypted, and this names the key of `arguments`.
    key_id          text,
    state           text NOT NULL DEFAULT 'queued'
        CHECK (state IN ('queued', 'out', 'succeeded', 'failed', 'timed out', 'lapsed', 'withdrawn')),
    -- A lease is good only while this is the number that it was given with.
    hand_outs       smallint NOT NULL DEFAULT 0,
    taken_by        uuid,            -- Which sending of `take` made the last hand-out.
    deadline        timestamptz,     -- `timeout` after the last hand-out.
    lease_until     timestamptz,     -- Never past the deadline.
    is_cancelled    boolean NOT NULL DEFAULT false,
    progress        bytea,           -- JSON
    answer          bytea,           -- The result as JSON, or a ripresa.v1.CommandFailure.
    ended_at        timestamptz,
    PRIMARY KEY (run_id, id)
) WITH (
    -- As for `waits`: dead rows at the head of the queue slow every take.
    autovacuum_vacuum_scale_factor = 0,
    autovacuum_vacuum_threshold = 5000
);
CREATE INDEX commands_queued ON ripresa.commands (organisation_id, connection, id) WHERE state = 'queued';
CREATE INDEX commands_out ON ripresa.commands (lease_until) WHERE state = 'out';

-- When an agent of each connection last called.
CREATE TABLE ripresa.agents (
    organisation_id bigint NOT NULL,
    connection      text COLLATE "C" NOT NULL,
    seen_at         timestamptz NOT NULL,
    PRIMARY KEY (organisation_id, connection),
    FOREIGN KEY (organisation_id, connection) REFERENCES ripresa.connections ON DELETE CASCADE
);

-- Apart from `tokens`, where every row has a member's rights.
CREATE TABLE ripresa.agent_tokens (
    id              uuid PRIMARY KEY,
    hash            bytea NOT NULL UNIQUE,
    organisation_id bigint NOT NULL,
    connection      text COLLATE "C" NOT NULL,
    description     text NOT NULL,
    created_at      timestamptz NOT NULL DEFAULT now(),
    expires_at      timestamptz,
    revoked_at      timestamptz,
    FOREIGN KEY (organisation_id, connection) REFERENCES ripresa.connections ON DELETE CASCADE
);
CREATE INDEX agent_tokens_by_connection ON ripresa.agent_tokens (organisation_id, connection);

-- How many more commands a connection that has a limit may hand out. It locks the connection's
-- permits, and as a function it sees what the last holder of that lock did.
CREATE FUNCTION ripresa.room_for_commands(line ripresa.connections) RETURNS integer
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    room integer := (ripresa.room_on_connection(line.organisation_id, line.name)).room;
BEGIN
    RETURN greatest(0, least(room, line.concurrency - (
        SELECT count(*) FROM ripresa.commands
        WHERE state = 'out' AND (organisation_id, connection) = (line.organisation_id, line.name))));
END $$;
