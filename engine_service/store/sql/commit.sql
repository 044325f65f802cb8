-- name: commit
-- Everything that a walk has done since its last commit, for many runs at once. It is one
-- statement, so it is atomic and an engine that is paused holds no lock. Sending it again is safe.
WITH commits AS (
    SELECT * FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        run_id uuid, organisation_id bigint, epoch bigint, number integer,
        start jsonb, wait jsonb, ending jsonb, steps jsonb, approval jsonb
    )) WITH ORDINALITY
), locked AS MATERIALIZED (
    SELECT run_id, state, epoch, commits FROM ripresa.waits
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM commits))
    ORDER BY depth, run_id FOR UPDATE
), held AS (
    -- A commit that was overtaken by a later one, or whose claim is gone, writes nothing.
    SELECT c.* FROM commits c JOIN locked w USING (run_id)
    WHERE w.state = 'claimed' AND w.epoch = c.epoch AND w.commits <= c.number
), started AS (
    INSERT INTO ripresa.runs (
        id, organisation_id, flow, version, graph, request_id, labels, input, started_by,
        started_at, outcome, output, reason, message, node_id, continuation, ended_at)
    SELECT c.run_id, c.organisation_id, s.flow, s.version, decode(s.graph, 'base64'),
        s.request_id, s.labels, decode(s.input, 'base64'), s.started_by, s.started_at,
        e.outcome, decode(e.output, 'base64'), e.reason, decode(e.message, 'base64'), e.node_id,
        decode(e.continuation, 'base64'), e.ended_at
    FROM commits c,
        jsonb_to_record(c.start) AS s(
            flow text, version integer, must_be_newest boolean, graph text, request_id text,
            labels jsonb, input text, started_by text, started_at timestamptz),
        jsonb_to_record(c.ending) AS e(
            outcome text, output text, reason text, message text, node_id text, continuation text,
            ended_at timestamptz)
    WHERE c.start IS NOT NULL
        -- The engine took the newest version from its cache. This is what makes that safe.
        AND (NOT s.must_be_newest OR s.version = (
            SELECT version FROM ripresa.flows f
            WHERE f.organisation_id = c.organisation_id AND f.name = s.flow))
        -- Always true. It takes the locks above before any below.
        AND (SELECT count(*) FROM locked) >= 0
    ORDER BY c.organisation_id, s.request_id
    ON CONFLICT DO NOTHING
    RETURNING id
), accepted AS (
    SELECT * FROM held UNION ALL SELECT * FROM commits WHERE run_id IN (SELECT id FROM started)
), moved AS (
    INSERT INTO ripresa.waits AS w (
        run_id, organisation_id, state, wake_at, epoch, commits, attempts, node_id, kind,
        approval_id, continuation)
    SELECT c.run_id, c.organisation_id,
        CASE WHEN x.wake_at IS NULL THEN 'claimed' ELSE 'waiting' END,
        coalesce(x.wake_at, now() + %(claim)s),
        CASE WHEN x.wake_at IS NULL THEN c.epoch ELSE nextval('ripresa.epochs') END,
        c.number, x.attempts, x.node_id, x.kind, x.approval_id, decode(x.continuation, 'base64')
    FROM accepted c, jsonb_to_record(c.wait) AS x(
        wake_at timestamptz, attempts smallint, node_id text, kind text, approval_id uuid,
        continuation text)
    WHERE c.wait IS NOT NULL
    ON CONFLICT (run_id) DO UPDATE SET
        -- A nudge that came while the run was claimed may have come after its look.
        wake_at = CASE WHEN w.nudged AND excluded.state = 'waiting'
            THEN now() ELSE excluded.wake_at END,
        last_error = CASE WHEN excluded.attempts = 0 THEN '' ELSE w.last_error END,
        state = excluded.state, epoch = excluded.epoch, commits = excluded.commits,
        attempts = excluded.attempts, node_id = excluded.node_id, kind = excluded.kind,
        approval_id = excluded.approval_id, continuation = excluded.continuation
    RETURNING run_id, state, wake_at
), released AS (
    DELETE FROM ripresa.waits
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM held WHERE ending IS NOT NULL))
), ended AS (
    UPDATE ripresa.runs r
    SET (outcome, output, reason, message, node_id, continuation, ended_at) = (
        SELECT e.outcome, decode(e.output, 'base64'), e.reason, decode(e.message, 'base64'),
            e.node_id, decode(e.continuation, 'base64'), e.ended_at
        FROM held c, jsonb_to_record(c.ending) AS e(
            outcome text, output text, reason text, message text, node_id text, continuation text,
            ended_at timestamptz)
        WHERE c.run_id = r.id)
    WHERE id = ANY (ARRAY(SELECT run_id FROM held WHERE ending IS NOT NULL))
), logged AS (
    INSERT INTO ripresa.steps (run_id, last_position, organisation_id, steps)
    SELECT c.run_id, s.last_position, c.organisation_id, decode(s.steps, 'base64')
    FROM accepted c, jsonb_to_recordset(c.steps) AS s(last_position integer, steps text)
    ON CONFLICT DO NOTHING
), asked AS (
    INSERT INTO ripresa.approvals (
        id, organisation_id, run_id, flow, version, node_id, title, description, requested_by,
        requested_at, deadline, outcome_on_timeout)
    SELECT a.id, c.organisation_id, c.run_id, a.flow, a.version, a.node_id,
        decode(a.title, 'base64'), decode(a.description, 'base64'), a.requested_by,
        a.requested_at, a.deadline, a.outcome_on_timeout
    FROM accepted c, jsonb_to_record(c.approval) AS a(
        id uuid, flow text, version integer, node_id text, title text, description text,
        requested_by text, requested_at timestamptz, deadline timestamptz, outcome_on_timeout text)
    WHERE c.approval IS NOT NULL
    ON CONFLICT DO NOTHING
)
SELECT c.ordinality, (SELECT wake_at FROM moved m WHERE m.run_id = c.run_id AND state = 'waiting')
FROM accepted c
