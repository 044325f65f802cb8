-- Everything that walks have done since their last commits, for many runs at once. It is one
-- statement, so it is atomic, and an engine that is paused holds no lock. Sending it again is safe.
--
-- A map. Each part reads only those above it.
--
--   Which commits are accepted
--     commits      the input, a row for each
--     locked       the wait rows of their runs and of their parents, locked first and in order
--     held         accepted: the run is still claimed under the commit's epoch
--     endings      each commit's outcome, which is `unfinished` for most
--     new_runs     the row that each first commit would add to `runs`
--     roots        accepted: a new run with no parent, unless its version, key or request_id forbids it
--     children     accepted: a new child, if its leader is (the nearest run above that is held or a root)
--     accepted     all three together
--   What they write
--     nudges       the parents of the children that end,
--     nudged       and their wait rows
--     moved        the wait row of each run that goes on: claimed still, or parked
--     released     the wait row of each run that ends, deleted,
--     ended        and its outcome
--     taken        signals that were read
--     asked        new approvals,
--     handed_out   and a ballot for each member or group that they name
--     added_parts, dropped_parts        the large texts of continuations
--     added_commands, dropped_commands  the commands for agents that call in
--     logged       steps
--
-- PostgreSQL runs the parts in no fixed order, and they all see the tables as they were before the
-- statement. So a part that must come after another reads that part's result, even if it needs none.
--
-- Starting a part costs more than writing a few rows with it. So what stands in `[[name: ...]]` is
-- sent only if one of the commits needs it, as `_sections_for` in commits.py decides. That saves
-- PostgreSQL a third of its work on a lone run.

-- name: commit
WITH commits AS (
    SELECT * FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        run_id uuid, organisation_id bigint, depth smallint, epoch bigint, number integer,
        leader_id uuid, leader_epoch bigint, parent_id uuid, parent_epoch bigint,
        origin jsonb, first jsonb, wait jsonb, ending jsonb, steps jsonb, approvals jsonb,
        signals bigint[], parts jsonb, dropped_prefixes integer[], knows_of_cancel boolean,
        commands jsonb, dropped_commands uuid[]
    )) WITH ORDINALITY
    WHERE @short_lock_timeout
),
[[stored:
locked AS MATERIALIZED (
    SELECT run_id, state, epoch, commits, cancel_requested FROM ripresa.waits
    WHERE run_id = ANY (ARRAY(
        SELECT run_id FROM commits UNION ALL SELECT parent_id FROM commits WHERE parent_id IS NOT NULL))
    ORDER BY depth, run_id FOR UPDATE
),
held AS (
    -- A commit that was overtaken by a later one, or whose claim is gone, writes nothing.
    SELECT c.* FROM commits c JOIN locked w USING (run_id)
    WHERE w.state = 'claimed' AND w.epoch = c.epoch AND w.commits <= c.number
        AND (c.ending IS NULL OR c.knows_of_cancel OR NOT w.cancel_requested)
),
]]
endings AS (
    SELECT c.ordinality, c.run_id, e.outcome, e.output, e.reason,
        decode(e.message, 'base64') AS message, e.node_id, e.continuation, e.ended_at,
        coalesce(e.undos_left, 0) AS undos_left
    FROM commits c, jsonb_to_record(coalesce(c.ending, '{"outcome": "unfinished"}')) AS e(
        outcome text, output integer[], reason text, message text, node_id text,
        continuation integer[], ended_at timestamptz, undos_left integer)
),
[[new:
new_runs AS (
    SELECT c.leader_id, c.leader_epoch, s.must_be_newest, c.run_id AS id, c.organisation_id,
        o.flow, o.version, decode(s.graph, 'base64') AS graph, s.request_id, o.key, o.labels,
        s.input, o.parent_run_id, o.callers, o.started_by,
        o.started_via, o.started_at, e.outcome, e.output, e.reason, e.message, e.node_id,
        e.continuation, e.ended_at, e.undos_left
    FROM commits c JOIN endings e USING (ordinality),
        jsonb_to_record(c.origin) AS o(
            flow text, version integer, key text, labels jsonb, parent_run_id uuid, callers text[],
            started_by text, started_via text, started_at timestamptz),
        jsonb_to_record(c.first) AS s(
            must_be_newest boolean, graph text, request_id text, input integer[])
    WHERE c.first IS NOT NULL
        -- Always true. It makes the wait rows' locks come before any insert.
        [[stored: AND (SELECT count(*) FROM locked) >= 0]]
),
roots AS (
    INSERT INTO ripresa.runs (@run_columns)
    SELECT @run_values FROM new_runs n
    WHERE leader_id IS NULL
        -- The engine took the version from its cache. This is what makes that safe.
        AND (version = 0 OR (
            SELECT n.version >= oldest AND (n.version = newest OR NOT n.must_be_newest)
            FROM ripresa.flows f WHERE f.organisation_id = n.organisation_id AND f.name = n.flow))
        -- The unique index cannot stop a run that has ended by its first commit.
        AND (key IS NULL OR (
            SELECT true FROM ripresa.runs r
            WHERE (r.organisation_id, r.flow, r.key, r.outcome)
                = (n.organisation_id, n.flow, n.key, 'unfinished')
            UNION ALL SELECT true FROM ripresa.joined_requests j
            WHERE (j.organisation_id, j.request_id) = (n.organisation_id, n.request_id)
            LIMIT 1) IS NULL)
    ORDER BY organisation_id, request_id, flow, key
    ON CONFLICT DO NOTHING
    RETURNING id
),
]]
[[family:
children AS (
    INSERT INTO ripresa.runs (@run_columns)
    SELECT @run_values FROM new_runs
    WHERE leader_id IS NOT NULL AND (leader_id IN (SELECT id FROM roots)
        OR (leader_id, leader_epoch) IN (SELECT run_id, epoch FROM held))
    ON CONFLICT (id) DO NOTHING
    RETURNING id
),
]]
accepted AS (
    SELECT * FROM commits WHERE false
        [[new: OR run_id IN (SELECT id FROM roots)]]
        [[family: OR run_id IN (SELECT id FROM children)]]
    [[stored: UNION ALL SELECT * FROM held]]
),
[[family:
nudges AS (
    -- A parent that is driving its child has the result in hand, and needs no nudge.
    SELECT w.run_id FROM held c JOIN locked w ON w.run_id = c.parent_id
    WHERE c.parent_id IS NOT NULL
        AND (w.state = 'waiting' OR w.epoch IS DISTINCT FROM c.parent_epoch)
),
nudged AS (
    -- Of two changes to one row in a statement PostgreSQL applies only one. So a parent that
    -- commits here too gets its nudge in `moved`.
    @nudge
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM nudges EXCEPT SELECT run_id FROM held))
),
]]
[[waits:
moved AS (
    INSERT INTO ripresa.waits AS w (
        run_id, organisation_id, depth, state, wake_at, epoch, commits, attempts, nudged,
        last_error, node_id, kind, approval_id, child_run_id, all_waits, undos_left, undoing,
        continuation)
    SELECT c.run_id, c.organisation_id, c.depth,
        CASE WHEN x.wake_at IS NULL THEN 'claimed' ELSE 'waiting' END,
        coalesce(x.wake_at, now() + %(claim)s),
        CASE WHEN x.wake_at IS NULL THEN c.epoch ELSE nextval('ripresa.epochs') END,
        c.number, x.attempts, false [[family: OR c.run_id IN (SELECT run_id FROM nudges)]],
        x.last_error, x.node_id, x.kind, x.approval_id, x.child_run_id,
        substr(%(blobs)s::bytea, x.all_waits[1], x.all_waits[2]),
        coalesce(x.undos_left, 0), x.undoing IS TRUE,
        substr(%(blobs)s::bytea, x.continuation[1], x.continuation[2])
    FROM accepted c, jsonb_to_record(c.wait) AS x(
        wake_at timestamptz, attempts smallint, last_error text, node_id text, kind text,
        approval_id uuid, child_run_id uuid, all_waits integer[], undos_left integer,
        undoing boolean, continuation integer[])
    WHERE c.wait IS NOT NULL
    ON CONFLICT (run_id) DO UPDATE SET
        wake_at = CASE
            -- A nudge that came while the run was claimed may have come after its look.
            WHEN excluded.state = 'waiting' AND (w.nudged OR excluded.nudged) THEN now()
            -- A claim that is still fresh is left alone, so that the update touches no index.
            WHEN excluded.state = 'claimed' AND w.wake_at > now() + 0.9 * %(claim)s THEN w.wake_at
            ELSE excluded.wake_at END,
        nudged = w.nudged OR excluded.nudged,
        last_error = CASE excluded.attempts WHEN 0 THEN excluded.last_error ELSE w.last_error END,
        state = excluded.state, epoch = excluded.epoch, commits = excluded.commits,
        attempts = excluded.attempts, node_id = excluded.node_id, kind = excluded.kind,
        approval_id = excluded.approval_id, child_run_id = excluded.child_run_id,
        all_waits = excluded.all_waits, undos_left = excluded.undos_left,
        undoing = excluded.undoing, continuation = excluded.continuation
    RETURNING run_id, state, wake_at, cancel_requested
),
]]
[[ends:
released AS (
    DELETE FROM ripresa.waits
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM held WHERE ending IS NOT NULL))
),
ended AS (
    UPDATE ripresa.runs r SET
        (undos_left, outcome, output, reason, message, node_id, continuation, ended_at)
        = (e.undos_left, e.outcome, substr(%(blobs)s::bytea, e.output[1], e.output[2]), e.reason, e.message, e.node_id,
            substr(%(blobs)s::bytea, e.continuation[1], e.continuation[2]), e.ended_at)
    FROM endings e
    WHERE r.id = ANY (ARRAY[e.run_id])
        AND e.ordinality IN (SELECT ordinality FROM held WHERE ending IS NOT NULL)
),
]]
[[signals:
taken AS (
    UPDATE ripresa.signals SET payload = NULL
    WHERE id = ANY (ARRAY(SELECT unnest(signals) FROM held))
),
]]
[[approvals:
asked AS (
    INSERT INTO ripresa.approvals (
        id, organisation_id, run_id, flow, version, node_id, title, description, form, quorum,
        four_eyes, eligible, requested_by, requested_via, requested_at, deadline,
        outcome_on_timeout, amendments)
    SELECT a.id, c.organisation_id, c.run_id, a.flow, a.version, a.node_id,
        decode(a.title, 'base64'), decode(a.description, 'base64'), decode(a.form, 'base64'),
        a.quorum, a.four_eyes, a.eligible, a.requested_by, a.requested_via, a.requested_at,
        a.deadline, a.outcome_on_timeout, a.amendments
    FROM accepted c, jsonb_to_recordset(c.approvals) AS a(
        id uuid, flow text, version integer, node_id text, title text, description text, form text,
        quorum smallint, four_eyes boolean, eligible text[], requested_by text, requested_via text,
        requested_at timestamptz, deadline timestamptz, outcome_on_timeout text, amendments jsonb)
    ON CONFLICT DO NOTHING
    RETURNING id, organisation_id, eligible
),
handed_out AS (
    INSERT INTO ripresa.ballots (approval_id, organisation_id, member)
    SELECT id, organisation_id, unnest(eligible) FROM asked
),
]]
[[parts:
added_parts AS (
    INSERT INTO ripresa.parts (run_id, number, index, data)
    SELECT c.run_id, p.number, p.index, substr(%(blobs)s::bytea, p.data[1], p.data[2])
    FROM accepted c, jsonb_to_recordset(c.parts) AS p(number integer, index integer, data integer[])
    ON CONFLICT DO NOTHING
),
dropped_parts AS (
    DELETE FROM ripresa.parts p USING held c
    WHERE p.run_id = ANY (ARRAY[c.run_id]) AND p.number = ANY (c.dropped_prefixes)
),
]]
[[commands:
added_commands AS (
    INSERT INTO ripresa.commands (
        run_id, id, organisation_id, connection, name, arguments, idempotency_key, trace_parent,
        timeout, at_most_once, sensitive, key_id)
    SELECT c.run_id, n.id, c.organisation_id, n.connection, decode(n.name, 'base64'),
        substr(%(blobs)s::bytea, n.arguments[1], n.arguments[2]), n.idempotency_key, n.trace_parent,
        make_interval(secs => n.timeout_seconds), n.at_most_once, n.sensitive, n.key_id
    FROM accepted c, jsonb_to_recordset(c.commands) AS n(
        id uuid, connection text, name text, arguments integer[], idempotency_key text,
        trace_parent text, timeout_seconds float, at_most_once boolean, sensitive boolean, key_id text)
    ON CONFLICT DO NOTHING
),
dropped_commands AS (
    DELETE FROM ripresa.commands d USING held c
    WHERE d.run_id = ANY (ARRAY[c.run_id]) AND d.id = ANY (c.dropped_commands)
),
]]
logged AS (
    INSERT INTO ripresa.steps (run_id, last_position, organisation_id, steps)
    SELECT c.run_id, s.last_position, c.organisation_id, substr(%(blobs)s::bytea, s.steps[1], s.steps[2])
    FROM accepted c, jsonb_to_recordset(c.steps) AS s(last_position integer, steps integer[])
    ON CONFLICT DO NOTHING
)
SELECT ordinality, NULL::timestamptz AS wake_at, NULL::boolean AS cancel_requested
FROM accepted WHERE wait IS NULL
[[waits: UNION ALL
SELECT c.ordinality, CASE WHEN m.state = 'waiting' THEN m.wake_at END, m.cancel_requested
FROM accepted c JOIN moved m ON m.run_id = c.run_id]]

-- name: run_columns
id, organisation_id, flow, version, graph, request_id, key, labels, input, parent_run_id, callers,
started_by, started_via, started_at, outcome, output, reason, message, node_id, continuation, ended_at,
undos_left

-- name: run_values
id, organisation_id, flow, version, graph, request_id, key, labels,
substr(%(blobs)s::bytea, input[1], input[2]), parent_run_id, callers, started_by, started_via, started_at,
outcome, substr(%(blobs)s::bytea, output[1], output[2]), reason, message, node_id,
substr(%(blobs)s::bytea, continuation[1], continuation[2]), ended_at, undos_left
