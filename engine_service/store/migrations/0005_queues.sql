-- This only adds, as engines of the release before it go on running during a deploy.
--
-- Places and permits are handed out by functions, because each hand-out is several statements under
-- a lock. An engine makes one call, and so holds no lock if it stalls. The functions never wait for
-- a wait row, so they are in no deadlock with a commit or a cancel.

-- Schedules

ALTER TABLE ripresa.flows
    ADD COLUMN paused_by text,
    -- From the first to the last of the ticks that retention has removed.
    ADD COLUMN forgotten_ticks tstzrange NOT NULL DEFAULT 'empty',
    -- The newest version's limits, by rule. They hold for the runs of older versions too.
    ADD COLUMN concurrency jsonb;

-- What became of each tick. It outlives a run that is deleted, so that no backfill repeats it.
CREATE TABLE ripresa.ticks (
    organisation_id bigint NOT NULL,
    flow            text COLLATE "C" NOT NULL,
    tick            timestamptz NOT NULL,
    run_id          uuid,  -- NULL if it was skipped,
    skipped_for     uuid,  -- because this run had not ended.
    backfilled_by   text,
    PRIMARY KEY (organisation_id, flow, tick)
);

-- Queues

ALTER TABLE ripresa.waits ADD COLUMN has_places boolean NOT NULL DEFAULT false;

CREATE SEQUENCE ripresa.tickets;

-- A run's place in each queue that it must pass. A queue is named by the first four columns after
-- `run_id`. A run passes its stages in order and keeps the places behind it, so no two runs can wait
-- for each other. Nothing is counted but these rows, which go when the run's wait row does.
-- core/nodes/concurrency.py says what each stage, from -1 to 4, is for.
CREATE TABLE ripresa.places (
    run_id          uuid NOT NULL,
    organisation_id bigint NOT NULL,
    flow            text COLLATE "C" NOT NULL,
    stage           smallint NOT NULL,
    key             text COLLATE "C" NOT NULL,
    most            integer NOT NULL,  -- The limit in the run's own version.
    rule            text NOT NULL,     -- A digest of that limit's key template.
    ticket          bigint NOT NULL,   -- The order of arrival, the same at all its stages.
    state           text COLLATE "C" NOT NULL CHECK (state IN ('later', 'waiting', 'granted')),
    PRIMARY KEY (run_id, stage)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
CREATE INDEX places_in_order ON ripresa.places (organisation_id, flow, stage, key, state, ticket);

-- The queues in which a run may be able to get a place. Whoever joins or leaves one only adds a row here.
CREATE TABLE ripresa.queue_changes (
    -- For a run that joins, its ticket, until it has asked where it stands.
    id              bigint PRIMARY KEY DEFAULT nextval('ripresa.tickets'),
    organisation_id bigint NOT NULL,
    flow            text COLLATE "C" NOT NULL,
    -- Both are NULL for all of the flow's queues.
    stage           smallint,
    key             text COLLATE "C"
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);

CREATE FUNCTION ripresa.give_up_places() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    WITH given_up AS (DELETE FROM ripresa.places WHERE run_id = OLD.run_id RETURNING *)
    INSERT INTO ripresa.queue_changes (organisation_id, flow, stage, key)
    SELECT organisation_id, flow, stage, key FROM given_up WHERE state <> 'later';
    RETURN NULL;
END $$;

-- However a run ends, its wait row is deleted. A foreign key would cost every run a look-up.
CREATE TRIGGER give_up_places AFTER DELETE ON ripresa.waits
    FOR EACH ROW WHEN (OLD.has_places) EXECUTE FUNCTION ripresa.give_up_places();

CREATE FUNCTION ripresa.nudge(run uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE ripresa.waits SET nudged = true,
        wake_at = CASE WHEN state = 'waiting' AND attempts = 0 THEN least(wake_at, now()) ELSE wake_at END
    WHERE run_id = run;
END $$;

-- Adding or removing a keyed limit can put another at a different stage, so one key may have a queue
-- in each version. This counts, up to `enough`, the runs in those other queues that have a place or
-- asked first. It leaves out a run that has yet to pass another keyed limit, as the two could then
-- wait for each other.
CREATE FUNCTION ripresa.ahead_at_other_stages(
    queue ripresa.queue_changes, same_rule text, own_ticket bigint, enough integer
) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT count(*) FROM (
        SELECT FROM unnest(array_remove('{1,2,3}', queue.stage)) AS other_stage,
            (VALUES ('granted', 9223372036854775807), ('waiting', own_ticket)) AS wanted(state, below),
            LATERAL (
                SELECT run_id, stage FROM ripresa.places
                WHERE (organisation_id, flow, stage, key, state)
                    = (queue.organisation_id, queue.flow, other_stage, queue.key, wanted.state)
                    AND ticket < wanted.below AND rule = same_rule
                OFFSET 0) other
        WHERE NOT EXISTS (
            SELECT FROM ripresa.places
            WHERE run_id = other.run_id AND stage BETWEEN 1 AND 3 AND stage <> other.stage
                AND (state <> 'granted' OR (stage, rule) = (queue.stage, same_rule))
            OFFSET 0)
        LIMIT enough) counted);
END $$;

-- So a run that waits between two keyed limits can lose one to the runs of a version that has them
-- in another order. This finds out, before it is given a further place. If so, the run gives up its
-- places and starts again with the lost limit as its last, where those runs count it. It keeps its
-- ticket, and so its turn.
CREATE FUNCTION ripresa.requeue_if_overtaken(run uuid, newest_limits jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    lost_stage smallint := (
        SELECT stage
        FROM (SELECT * FROM ripresa.places WHERE run_id = run OFFSET 0) own,
            coalesce((newest_limits ->> rule)::integer, most) AS allowed,
            ripresa.ahead_at_other_stages((0, organisation_id, flow, stage, key), rule, 0, allowed) AS elsewhere
        WHERE stage BETWEEN 1 AND 3 AND state = 'granted' AND CASE WHEN elsewhere > 0 THEN
            allowed < elsewhere + (
                SELECT count(*) FROM ripresa.places WHERE (organisation_id, flow, stage, key, state)
                    = (own.organisation_id, own.flow, own.stage, own.key, 'granted')) END
        LIMIT 1);
BEGIN
    IF lost_stage IS NULL THEN
        RETURN false;
    END IF;
    WITH given_up AS (
        DELETE FROM ripresa.places WHERE run_id = run AND stage BETWEEN 1 AND 3 RETURNING *
    ), joined AS (
        INSERT INTO ripresa.places (run_id, organisation_id, flow, stage, key, most, rule, ticket, state)
        SELECT run_id, organisation_id, flow, new_stage, key, most, rule, ticket,
            CASE new_stage WHEN 1 THEN 'waiting' ELSE 'later' END
        FROM (SELECT *, row_number() OVER (ORDER BY stage = lost_stage, stage) AS new_stage FROM given_up) p
        RETURNING *)
    INSERT INTO ripresa.queue_changes (organisation_id, flow, stage, key)
    SELECT organisation_id, flow, stage, key FROM (TABLE given_up UNION ALL TABLE joined) changed
    WHERE state <> 'later';
    RETURN true;
END $$;

-- Gives one queue's free places to the runs that have waited longest. A run that then has all its
-- places is nudged, unless it is `awake`. It stops at a run whose wait row someone has locked.
CREATE FUNCTION ripresa.fill_queue(
    queue ripresa.queue_changes, awake uuid[], OUT has_nudged boolean, OUT is_blocked boolean
) LANGUAGE plpgsql AS $$
DECLARE
    place record;
    newest_limits jsonb := (
        SELECT concurrency FROM ripresa.flows
        WHERE (organisation_id, name) = (queue.organisation_id, queue.flow));
    occupied integer := (
        SELECT count(*) FROM ripresa.places WHERE (organisation_id, flow, stage, key, state)
            = (queue.organisation_id, queue.flow, queue.stage, queue.key, 'granted'));
    last_ticket bigint := 0;
BEGIN
    has_nudged := false;
    is_blocked := false;
    LOOP
        SELECT run_id, coalesce((newest_limits ->> rule)::integer, most) AS most, rule, ticket INTO place
        FROM ripresa.places
        WHERE (organisation_id, flow, stage, key, state)
            = (queue.organisation_id, queue.flow, queue.stage, queue.key, 'waiting')
            AND ticket > last_ticket
        ORDER BY ticket LIMIT 1;
        EXIT WHEN NOT FOUND OR occupied >= place.most;
        IF queue.stage BETWEEN 1 AND 3 THEN
            EXIT WHEN occupied + ripresa.ahead_at_other_stages(queue, place.rule, place.ticket, place.most)
                >= place.most;
        END IF;

        PERFORM FROM ripresa.waits WHERE run_id = place.run_id FOR UPDATE SKIP LOCKED;
        is_blocked := NOT FOUND;
        EXIT WHEN is_blocked;
        IF queue.stage IN (2, 3) THEN
            CONTINUE WHEN ripresa.requeue_if_overtaken(place.run_id, newest_limits);
        END IF;

        UPDATE ripresa.places SET state = 'granted' WHERE (run_id, stage) = (place.run_id, queue.stage);
        occupied := occupied + 1;
        last_ticket := place.ticket;
        WITH advanced AS (
            UPDATE ripresa.places SET state = 'waiting'
            WHERE run_id = place.run_id AND stage = (
                SELECT min(stage) FROM ripresa.places WHERE run_id = place.run_id AND state = 'later')
            RETURNING *)
        INSERT INTO ripresa.queue_changes (organisation_id, flow, stage, key)
        SELECT organisation_id, flow, stage, key FROM advanced;
        CONTINUE WHEN FOUND;

        -- It has all its places, so the children that were retried with it may go on too.
        WITH let_go AS (
            UPDATE ripresa.places SET state = 'waiting'
            WHERE (organisation_id, flow, stage, key, state)
                = (queue.organisation_id, queue.flow, -1, place.run_id::text, 'later')
            RETURNING *)
        INSERT INTO ripresa.queue_changes (organisation_id, flow, stage, key)
        SELECT DISTINCT organisation_id, flow, stage, key FROM let_go;
        IF place.run_id <> ALL (awake) THEN
            PERFORM ripresa.nudge(place.run_id);
            has_nudged := true;
        END IF;
    END LOOP;
END $$;

-- Fills the queues that have changed, and then says where each run in `asked` stands.
CREATE FUNCTION ripresa.hand_out_places(asked jsonb)
RETURNS TABLE (ordinality bigint, has_joined boolean, is_queued boolean, has_nudged boolean, has_more boolean)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    queue ripresa.queue_changes;
    filled record;
    awake uuid[];
BEGIN
    has_nudged := false;
    has_more := EXISTS (SELECT FROM ripresa.queue_changes);
    IF has_more THEN
        PERFORM pg_advisory_xact_lock(hashtextextended('ripresa.places', 0));
        -- These get their answer below, and need no nudge. That is sure only the first time that a run
        -- asks: a statement that was sent twice may get here after the run has been told to wait.
        WITH claimed AS (
            SELECT a.run_id, (SELECT max(ticket) FROM ripresa.places WHERE run_id = a.run_id) AS ticket
            FROM jsonb_to_recordset(asked) AS a(run_id uuid, epoch bigint)
            WHERE a.epoch = (SELECT epoch FROM ripresa.waits WHERE run_id = a.run_id AND state = 'claimed')
        ), first_time AS (
            UPDATE ripresa.queue_changes SET id = DEFAULT FROM claimed WHERE id = ANY (ARRAY[ticket])
            RETURNING run_id)
        SELECT ARRAY(TABLE first_time) INTO awake;
        -- A flow's queues are listed only here, under the lock, as a save cannot see the runs that
        -- join before it commits.
        WITH flows AS (
            DELETE FROM ripresa.queue_changes WHERE id = ANY (ARRAY(
                SELECT id FROM (SELECT * FROM ripresa.queue_changes ORDER BY id LIMIT 1000) oldest
                WHERE stage IS NULL))
            RETURNING organisation_id, flow)
        INSERT INTO ripresa.queue_changes (organisation_id, flow, stage, key)
        SELECT f.*, queues.* FROM flows f, LATERAL (
            SELECT DISTINCT stage, key FROM ripresa.places
            WHERE (organisation_id, flow, state) = (f.organisation_id, f.flow, 'waiting')) queues;
        -- A stage at a time, so that a run can pass them all in one call.
        FOR this_stage IN -1..4 LOOP
            FOR queue IN
                WITH taken AS (
                    DELETE FROM ripresa.queue_changes WHERE id = ANY (ARRAY(
                        SELECT id FROM (SELECT * FROM ripresa.queue_changes ORDER BY id LIMIT 1000) oldest
                        WHERE stage = this_stage))
                    RETURNING *)
                SELECT min(t.id), t.organisation_id, t.flow, affected.stage, t.key FROM taken t, LATERAL (
                    SELECT t.stage
                    UNION  -- The same key's queues in other versions.
                    SELECT keyed FROM unnest('{1,2,3}'::smallint[]) keyed
                    WHERE t.stage BETWEEN 1 AND 3 AND keyed <> t.stage AND (
                        SELECT true FROM ripresa.places
                        WHERE (organisation_id, flow, stage, key, state)
                            = (t.organisation_id, t.flow, keyed, t.key, 'waiting') LIMIT 1)) affected
                GROUP BY 2, 3, 4, 5 ORDER BY 1
            LOOP
                filled := ripresa.fill_queue(queue, awake);
                has_nudged := has_nudged OR filled.has_nudged;
                IF filled.is_blocked THEN
                    INSERT INTO ripresa.queue_changes (organisation_id, flow, stage, key)
                    VALUES (queue.organisation_id, queue.flow, queue.stage, queue.key);
                END IF;
            END LOOP;
        END LOOP;
        has_more := EXISTS (SELECT FROM ripresa.queue_changes);
    END IF;
    RETURN QUERY
    SELECT a.ordinality, p.has_joined IS TRUE, p.is_queued IS TRUE, has_nudged, has_more
    FROM ROWS FROM (jsonb_to_recordset(asked) AS (run_id uuid)) WITH ORDINALITY a, LATERAL (
        SELECT bool_or(stage > 0) AS has_joined, bool_or(state <> 'granted') AS is_queued
        FROM ripresa.places WHERE run_id = a.run_id) p;
END $$;

-- The limits of connections

ALTER TABLE ripresa.connections
    ADD COLUMN rate integer,  -- So many attempts may begin
    ADD COLUMN rate_period interval,  -- in any span of this length.
    ADD COLUMN concurrency integer;

-- One for each attempt on a connection that has a limit. It is asked for, granted, used and ended.
-- From its grant on it has two times, so the permits of a dead engine lapse by themselves.
CREATE TABLE ripresa.permits (
    ticket          bigint PRIMARY KEY DEFAULT nextval('ripresa.tickets'),
    organisation_id bigint NOT NULL,
    connection      text COLLATE "C" NOT NULL,
    run_id          uuid NOT NULL,
    visit           integer NOT NULL,  -- Its position.
    attempt         uuid,              -- Set once it is used.
    busy_until      timestamptz,       -- It counts against the concurrency until then,
    counts_until    timestamptz        -- and against the rate until then.
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
CREATE UNIQUE INDEX permits_by_visit ON ripresa.permits (run_id, visit, connection) WHERE attempt IS NULL;
CREATE INDEX permits_by_attempt ON ripresa.permits (attempt) WHERE attempt IS NOT NULL;
CREATE INDEX permits_asked_for ON ripresa.permits (organisation_id, connection, ticket)
    WHERE busy_until IS NULL;
CREATE INDEX permits_granted ON ripresa.permits (
    organisation_id, connection, greatest(busy_until, counts_until)) WHERE busy_until IS NOT NULL;

-- Locks a connection's permits, and says how many more attempts it has room for (NULL for any
-- number), and when time alone will next make room.
CREATE FUNCTION ripresa.room_on_connection(
    organisation bigint, connection_name text,
    OUT room integer, OUT frees_at timestamptz, OUT period interval
) LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    moment timestamptz;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('ripresa.permits ' || connection_name, organisation));
    moment := clock_timestamp();
    DELETE FROM ripresa.permits
    WHERE (organisation_id, connection) = (organisation, connection_name) AND busy_until IS NOT NULL
        AND (greatest(busy_until, counts_until) <= moment
            -- Not used, and its run has ended, or has seen it and gone back to sleep.
            OR attempt IS NULL AND (
                SELECT state = 'claimed' OR nudged OR wake_at <= moment + interval '1 minute'
                FROM ripresa.waits WHERE run_id = permits.run_id) IS NOT TRUE);
    SELECT least(c.concurrency - p.busy, c.rate - p.counted), c.rate_period,
        greatest(CASE WHEN p.busy >= c.concurrency THEN p.first_idle END,
            CASE WHEN p.counted >= c.rate THEN p.first_uncounted END)
    INTO room, period, frees_at
    FROM ripresa.connections c, LATERAL (
        SELECT count(*) FILTER (WHERE busy_until > moment) AS busy,
            count(*) FILTER (WHERE counts_until > moment) AS counted,
            min(busy_until) FILTER (WHERE busy_until > moment) AS first_idle,
            min(counts_until) FILTER (WHERE counts_until > moment) AS first_uncounted
        FROM ripresa.permits
        WHERE (organisation_id, connection) = (organisation, connection_name) AND busy_until IS NOT NULL) p
    WHERE (c.organisation_id, c.name) = (organisation, connection_name);
END $$;

-- Grants a connection's permits to those who asked first, each for as long as `lease`. Their runs
-- are nudged, unless the ticket is `awake`. It also says when it should next be called.
CREATE FUNCTION ripresa.grant_permits(
    organisation bigint, connection_name text, awake bigint[], lease interval,
    OUT has_nudged boolean, OUT again_at timestamptz
) LANGUAGE plpgsql AS $$
DECLARE
    free record := ripresa.room_on_connection(organisation, connection_name);
    room integer := coalesce(free.room, 1000);
    permit record;
    last_ticket bigint := 0;
BEGIN
    has_nudged := false;
    FOR _ IN 1..1000 LOOP
        SELECT ticket, run_id INTO permit FROM ripresa.permits
        WHERE (organisation_id, connection) = (organisation, connection_name) AND busy_until IS NULL
            AND ticket > last_ticket
        ORDER BY ticket LIMIT 1;
        IF NOT FOUND THEN
            RETURN;
        ELSIF room <= 0 THEN
            IF free.room > 0 THEN
                free := ripresa.room_on_connection(organisation, connection_name);
            END IF;
            again_at := least(again_at, coalesce(free.frees_at, now()));
            RETURN;
        END IF;
        last_ticket := permit.ticket;

        IF permit.ticket <> ALL (awake) THEN
            PERFORM FROM ripresa.waits WHERE run_id = permit.run_id FOR UPDATE SKIP LOCKED;
            IF FOUND THEN
                PERFORM ripresa.nudge(permit.run_id);
                has_nudged := true;
            ELSIF EXISTS (SELECT FROM ripresa.waits WHERE run_id = permit.run_id) THEN
                -- Someone has its row locked. Its room is kept for it, so that nobody overtakes.
                again_at := now();
                room := room - 1;
                CONTINUE;
            ELSE
                DELETE FROM ripresa.permits WHERE ticket = permit.ticket;  -- Its run has ended.
                CONTINUE;
            END IF;
        END IF;
        UPDATE ripresa.permits
        SET busy_until = clock_timestamp() + lease, counts_until = clock_timestamp() + lease
        WHERE ticket = permit.ticket;
        room := room - 1;
    END LOOP;
    again_at := now();
END $$;

CREATE TYPE ripresa.permit_request AS (
    ordinality bigint, action text, organisation_id bigint, connection text, run_id uuid, epoch bigint,
    visit integer, attempt uuid, seconds double precision
);

-- Serves the requests that `store/permits.py` describes, and grants what they have made room for. An
-- attempt is taken to reach its server within `transit` of being sent, and at the latest by its end.
CREATE FUNCTION ripresa.hand_out_permits(asked jsonb, lease interval, transit interval)
RETURNS TABLE (ordinality bigint, is_granted boolean, has_nudged boolean, again_at timestamptz)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    each_connection record;
    r ripresa.permit_request;
    granted record;
    claimed bigint[];  -- The requests whose runs have not lost their claims.
    awake bigint[];
    new_ticket bigint;
    period interval;
BEGIN
    FOR each_connection IN
        SELECT a.organisation_id, a.connection, array_agg(
            (a.ordinality, a.action, a.organisation_id, a.connection, a.run_id, a.epoch, a.visit,
                a.attempt, a.seconds)::ripresa.permit_request ORDER BY a.ordinality) AS requests
        FROM ROWS FROM (jsonb_to_recordset(asked) AS (
            action text, organisation_id bigint, connection text, run_id uuid, epoch bigint,
            visit integer, attempt uuid, seconds double precision)) WITH ORDINALITY a
        GROUP BY 1, 2 ORDER BY 1, 2  -- All who lock several connections do so in this order.
    LOOP
        period := coalesce((ripresa.room_on_connection(each_connection.organisation_id, each_connection.connection)).period, '0');
        claimed := '{}';
        awake := '{}';
        FOREACH r IN ARRAY each_connection.requests LOOP
            IF r.action = 'end' THEN
                UPDATE ripresa.permits SET busy_until = clock_timestamp(), counts_until = period
                    + clock_timestamp() - greatest(r.seconds * interval '1s' - transit, '0')
                WHERE attempt = r.attempt;
            ELSIF r.action IN ('ask', 'use')
                AND NOT EXISTS (SELECT FROM ripresa.permits WHERE attempt = r.attempt)
            THEN
                INSERT INTO ripresa.permits (organisation_id, connection, run_id, visit)
                VALUES (r.organisation_id, r.connection, r.run_id, r.visit) ON CONFLICT DO NOTHING
                RETURNING ticket INTO new_ticket;
                IF r.epoch = (SELECT epoch FROM ripresa.waits WHERE run_id = r.run_id AND state = 'claimed') THEN
                    claimed := claimed || r.ordinality;
                    -- It gets its answer below, and needs no nudge. As with a place, that is sure
                    -- only the first time that it asks.
                    IF new_ticket IS NOT NULL THEN
                        awake := awake || new_ticket;
                    END IF;
                END IF;
            END IF;
        END LOOP;

        granted := ripresa.grant_permits(each_connection.organisation_id, each_connection.connection, awake, lease);
        has_nudged := granted.has_nudged;
        again_at := granted.again_at;

        FOREACH r IN ARRAY each_connection.requests LOOP
            IF r.action = 'use' THEN
                UPDATE ripresa.permits SET attempt = r.attempt,
                    busy_until = clock_timestamp() + transit + r.seconds * interval '1s',
                    counts_until = clock_timestamp() + transit + period
                WHERE ticket = coalesce(
                    -- Sent again, it counts from now.
                    (SELECT ticket FROM ripresa.permits WHERE attempt = r.attempt),
                    (SELECT ticket FROM ripresa.permits
                        WHERE (run_id, visit, connection) = (r.run_id, r.visit, r.connection)
                            AND attempt IS NULL AND busy_until IS NOT NULL AND r.ordinality = ANY (claimed)));
            END IF;
            ordinality := r.ordinality;
            is_granted := CASE r.action
                WHEN 'use' THEN EXISTS (SELECT FROM ripresa.permits WHERE attempt = r.attempt)
                WHEN 'ask' THEN (
                    SELECT busy_until FROM ripresa.permits
                    WHERE (run_id, visit, connection) = (r.run_id, r.visit, r.connection) AND attempt IS NULL
                ) IS NOT NULL
                ELSE false END;
            RETURN NEXT;
        END LOOP;
    END LOOP;
END $$;
