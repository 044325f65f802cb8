-- Pieces that other statements take in as `@name`.

-- name: origin
r.id::text, r.organisation_id, r.flow, r.version, r.labels, r.key, r.parent_run_id::text,
r.callers, r.started_by, r.started_via, r.started_at

-- name: wait_row
-- `node_id` and `undos_left` serve an ended run too.
coalesce(w.node_id, r.node_id) AS node_id, w.kind, w.approval_id::text, w.child_run_id::text, w.attempts, w.last_error,
CASE WHEN w.parked THEN w.wake_at END AS wake_at, w.wake_at AS due_at,
coalesce(w.undos_left, r.undos_left) AS undos_left, w.undoing OR w.cancel_requested AS undoing

-- name: parts_size
-- The bytes of the large texts of run `r`. NULL if it has none.
(SELECT sum(length(data)) FROM ripresa.parts WHERE run_id = r.id)

-- name: nudge
-- A row in back-off keeps its time: a nudge must not use up its attempts faster.
UPDATE ripresa.waits SET nudged = true,
    wake_at = CASE WHEN state = 'waiting' AND attempts = 0 THEN least(wake_at, now()) ELSE wake_at END

-- name: approval
-- The first few are renamed, so that they can stand beside the columns of a run.
a.id::text AS approval_id, a.run_id::text AS approval_run_id, a.flow AS approval_flow,
a.version AS approval_version, a.node_id AS approval_node_id, a.title, a.description, a.form, a.quorum,
a.four_eyes, a.eligible, a.requested_by, a.requested_via, a.requested_at, a.deadline,
a.outcome_on_timeout, a.outcome, a.timed_out, a.settled_at, a.amendments::text AS amendments_json,
CASE WHEN a.votes > 0 THEN (
    SELECT json_agg(json_build_object(
        'member', member, 'via', via, 'approves', approves, 'cast_at', cast_at,
        -- PostgreSQL breaks its base64 into lines, which the reader would refuse.
        'comment', replace(encode(comment, 'base64'), chr(10), ''),
        'form', replace(encode(form, 'base64'), chr(10), '')) ORDER BY number)::text
    FROM ripresa.votes WHERE approval_id = a.id) END AS votes_json

-- name: token
id::text, member, description, may_act_for, may_decide_for, created_at, expires_at, revoked_at

-- name: short_lock_timeout
-- Always true. A batch that waited long for one row would hold up every run behind it, and behind a
-- pooler no session has this setting.
(SELECT set_config('lock_timeout', '500ms', true)) IS NOT NULL

-- name: latest_runs_of_key
-- The ids among which a signal `a`, sent by key, is looked for in case it is a repeat.
ARRAY(SELECT id FROM ripresa.runs
    WHERE (organisation_id, flow, key) = (a.organisation_id, a.flow, a.key)
    ORDER BY ended_at DESC LIMIT 100)
