-- name: read
SELECT asked.ordinality, now(), @approval
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (id uuid, organisation_id bigint)) WITH ORDINALITY asked,
    LATERAL (SELECT * FROM ripresa.approvals WHERE id = asked.id LIMIT 1) a
WHERE a.organisation_id = asked.organisation_id

-- name: change
-- Casts votes, and applies deadlines that have passed. A request with no vote does only the latter.
--
--   judged           gives each request its verdict. For one `not eligible`, see core/panel.py
--   allowed          the requests that change their approval, at most one for each approval
--   locked           locks the runs' wait rows, as every writer does before it touches an approval
--   changed          updates each approval, unless another statement has done so since this one began
--   voted            records the votes
--   ballots_removed  empties the inboxes of those who can no longer vote
--   decided          the runs whose approval a vote has settled; `voided` and `nudged` wake them
--
-- So of a last-second vote and the deadline exactly one wins. A request that loses a race, in
-- `allowed` or in `changed`, gets no row back and is sent again.
WITH asked AS (
    SELECT * FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        id uuid, organisation_id bigint, vote_id uuid, member text, via text, approves boolean,
        comment text, form text, form_is_checked boolean
    )) WITH ORDINALITY
), judged AS MATERIALIZED (
    SELECT c.*, a.run_id, a.votes AS votes_seen, a.quorum, a.outcome_on_timeout, CASE
        WHEN a.organisation_id IS DISTINCT FROM c.organisation_id THEN 'no approval'
        WHEN a.settled_at IS NOT NULL THEN 'settled'
        WHEN a.deadline <= now() THEN 'overdue'
        WHEN c.vote_id IS NULL THEN 'no vote'
        WHEN c.member <> ALL (a.eligible) THEN 'not eligible'
        WHEN a.votes > 0 AND c.member IN (SELECT member FROM ripresa.votes WHERE approval_id = a.id)
            THEN 'has voted'
        -- Only the engine can check a form against its schema.
        WHEN (a.form IS NOT NULL OR c.form IS NOT NULL) AND NOT c.form_is_checked THEN 'check form'
        ELSE 'counted' END AS verdict
    FROM asked c LEFT JOIN LATERAL (SELECT * FROM ripresa.approvals WHERE id = c.id LIMIT 1) a ON true
), allowed AS MATERIALIZED (
    SELECT DISTINCT ON (id) *, CASE
        WHEN verdict = 'overdue' THEN outcome_on_timeout
        WHEN NOT approves THEN 'rejected'
        WHEN votes_seen + 1 < quorum THEN 'pending'
        ELSE 'approved' END AS outcome
    FROM judged WHERE verdict IN ('counted', 'overdue')
    ORDER BY id, ordinality
), locked AS MATERIALIZED (
    SELECT run_id, all_waits IS NULL AS has_one_wait FROM ripresa.waits
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM allowed)) AND @short_lock_timeout
    ORDER BY depth, run_id FOR UPDATE
), changed AS (
    UPDATE ripresa.approvals a SET outcome = c.outcome, timed_out = c.verdict = 'overdue',
        votes = a.votes + (c.verdict = 'counted')::integer,
        settled_at = CASE WHEN c.outcome <> 'pending' THEN now() END
    FROM allowed c
    WHERE a.id = ANY (ARRAY[c.id]) AND a.settled_at IS NULL AND a.votes = ANY (ARRAY[c.votes_seen])
        -- The member may have been taken off meanwhile.
        AND (c.verdict = 'overdue' OR c.member = ANY (a.eligible))
        -- Always true. It makes `locked` run to its end first.
        AND (SELECT count(*) FROM locked) >= 0
    RETURNING a.*, c.ordinality, c.verdict, c.vote_id, c.member, c.via, c.approves, c.comment,
        c.form AS filled_form
), voted AS (
    INSERT INTO ripresa.votes (
        approval_id, number, id, organisation_id, member, via, approves, comment, form, cast_at)
    SELECT id, votes - 1, vote_id, organisation_id, member, via, approves,
        decode(comment, 'base64'), decode(filled_form, 'base64'), now()
    FROM changed WHERE verdict = 'counted'
), ballots_removed AS (
    DELETE FROM ripresa.ballots b USING changed a
    WHERE b.approval_id = ANY (ARRAY[a.id]) AND (a.outcome <> 'pending' OR a.member = b.member)
), decided AS (
    -- A deadline need wake nothing, as its run is due by then anyway.
    SELECT * FROM locked
    WHERE run_id IN (SELECT run_id FROM changed WHERE verdict = 'counted' AND outcome <> 'pending')
), voided AS (
    -- If the approval is the run's only wait, an engine that holds the run can only be mailing or
    -- parking. Its claim is taken away, so that the run waits neither for a slow mail server nor
    -- for a dead engine's claim to lapse.
    UPDATE ripresa.waits SET state = 'waiting',
        epoch = CASE state WHEN 'claimed' THEN nextval('ripresa.epochs') ELSE epoch END,
        wake_at = CASE WHEN state = 'claimed' OR attempts = 0 THEN least(wake_at, now()) ELSE wake_at END
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM decided WHERE has_one_wait))
), nudged AS (
    -- Any other run keeps its claim, as another of its branches may have an effect in flight.
    @nudge WHERE run_id = ANY (ARRAY(SELECT run_id FROM decided WHERE NOT has_one_wait))
)
-- A statement cannot see its own inserts, so the votes given here lack the one just cast.
SELECT ordinality, verdict, now(), @approval FROM changed a
UNION ALL
SELECT c.ordinality, c.verdict, now(), @approval
FROM judged c LEFT JOIN LATERAL (
    SELECT * FROM ripresa.approvals WHERE id = c.id AND c.verdict <> 'no approval' LIMIT 1) a ON true
WHERE c.verdict NOT IN ('counted', 'overdue')

-- name: withdraw_all_of
WITH withdrawn AS (
    UPDATE ripresa.approvals a SET outcome = 'withdrawn', settled_at = now()
    FROM jsonb_to_recordset(%(rows)s) AS c(run_id uuid)
    WHERE a.run_id = ANY (ARRAY[c.run_id]) AND a.outcome = 'pending'
    RETURNING id
)
DELETE FROM ripresa.ballots WHERE approval_id = ANY (ARRAY(SELECT id FROM withdrawn))

-- name: withdraw
WITH ballots_removed AS (DELETE FROM ripresa.ballots WHERE approval_id = %(id)s)
UPDATE ripresa.approvals SET outcome = 'withdrawn', settled_at = now()
WHERE id = %(id)s AND outcome = 'pending'

-- name: amend
-- Lock the run's wait row first. A ballot that stays keeps its count of mails.
WITH asked AS (
    SELECT * FROM jsonb_to_recordset(%(rows)s) AS (
        id uuid, eligible text[], amendments jsonb, ballots text[])
), changed AS (
    UPDATE ripresa.approvals a SET eligible = c.eligible, amendments = c.amendments
    FROM asked c WHERE a.id = ANY (ARRAY[c.id]) AND a.settled_at IS NULL
    RETURNING a.id, a.organisation_id, c.ballots
), ballots_removed AS (
    DELETE FROM ripresa.ballots b USING changed c
    WHERE b.approval_id = ANY (ARRAY[c.id]) AND b.member <> ALL (c.ballots)
)
INSERT INTO ripresa.ballots (approval_id, organisation_id, member)
SELECT id, organisation_id, unnest(ballots) FROM changed
ON CONFLICT DO NOTHING

-- name: savers
SELECT a.ordinality, v.saved_by, v.saved_via
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (organisation_id bigint, flow text, version integer))
    WITH ORDINALITY a, LATERAL (@version) v

-- name: version
SELECT * FROM ripresa.flow_versions
WHERE (organisation_id, name, version) = (a.organisation_id, a.flow, a.version) LIMIT 1

-- name: wake_to_mail
-- Nudges the runs of the newest approvals that name any of these.
WITH newest AS (
    SELECT DISTINCT approval_id FROM unnest(%(names)s::text[]) AS name, LATERAL (
        SELECT approval_id FROM ripresa.ballots
        WHERE (organisation_id, member) = (%(organisation_id)s, name) AND organisation_id > 0
        ORDER BY approval_id DESC LIMIT %(count)s) b
    ORDER BY approval_id DESC LIMIT %(count)s
), locked AS MATERIALIZED (
    SELECT run_id FROM ripresa.waits WHERE run_id = ANY (ARRAY(
        SELECT run_id FROM ripresa.approvals WHERE id = ANY (ARRAY(TABLE newest))))
    ORDER BY depth, run_id FOR UPDATE
)
@nudge WHERE run_id = ANY (ARRAY(TABLE locked)) RETURNING true

-- name: to_mail
SELECT a.ordinality, found.*
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (id uuid, mails integer)) WITH ORDINALITY a, LATERAL (
    SELECT json_agg(json_build_object(
            'member', b.member, 'email', m.email, 'locale', m.locale, 'mails', b.mails) ORDER BY b.member
        ) FILTER (WHERE b.mails < a.mails AND m.email <> '') AS addressees,
        bool_or(m.stand_in_until > now()) IS TRUE AS has_stand_ins,
        json_agg(b.member) AS ballots
    FROM ripresa.ballots b LEFT JOIN LATERAL (
        SELECT * FROM ripresa.members
        WHERE (organisation_id, name) = (b.organisation_id, b.member) LIMIT 1
    ) m ON m.roles @> '{approver}'
    WHERE b.approval_id = a.id) found

-- name: mailed
-- Returns those whose approval is still pending. A ballot that is locked is about to be removed.
WITH asked AS (
    SELECT * FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (id uuid, member text, mails integer))
    WITH ORDINALITY
), free AS MATERIALIZED (
    SELECT a.* FROM asked a, LATERAL (
        SELECT FROM ripresa.ballots WHERE (approval_id, member) = (a.id, a.member)
        FOR UPDATE SKIP LOCKED) b
), noted AS (
    UPDATE ripresa.ballots b SET mails = f.mails
    FROM free f WHERE b.approval_id = ANY (ARRAY[f.id]) AND b.member = ANY (ARRAY[f.member])
)
SELECT ordinality FROM asked, LATERAL (SELECT outcome FROM ripresa.approvals WHERE id = asked.id LIMIT 1) a
WHERE a.outcome = 'pending'

-- name: list
-- Planned afresh for its values, so that only one of the three parts of `page` is left: a member's
-- inbox, the votes that a member has cast, or all approvals. `position` is what that part sorts by.
WITH matching AS NOT MATERIALIZED (
    SELECT * FROM ripresa.approvals a
    WHERE organisation_id = %(organisation_id)s AND (%(run_id)s IS NULL OR run_id = %(run_id)s)
        AND (%(approvers)s IS NULL OR (deadline > now() AND (@may_be_stuck)))
), page (position, id) AS (
    (SELECT DISTINCT b.id, b.id FROM unnest(%(ballots_of)s::text[]) AS name, LATERAL (
            SELECT a.id FROM ripresa.ballots b JOIN matching a ON a.id = b.approval_id
            WHERE (b.organisation_id, b.member) = (%(organisation_id)s, name)
                AND a.deadline > now() AND a.outcome = ANY (%(outcomes)s) AND @may_have_a_vote
                AND b.approval_id >= %(first_id)s AND b.approval_id < %(past_id)s
            ORDER BY b.approval_id DESC LIMIT %(count)s) b
        WHERE %(ballots_of)s::text[] IS NOT NULL)
    UNION ALL
    (SELECT v.id, v.approval_id FROM ripresa.votes v JOIN matching m ON m.id = v.approval_id
        WHERE (v.organisation_id, v.member) = (%(organisation_id)s, %(decided_by)s)
            AND m.outcome = ANY (%(outcomes)s) AND v.id >= %(first_id)s AND v.id < %(past_id)s
        ORDER BY v.id DESC LIMIT %(count)s)
    UNION ALL
    (SELECT m.id, m.id FROM unnest(%(outcomes)s::text[]) o, LATERAL (
            SELECT id FROM matching WHERE outcome = o AND id >= %(first_id)s AND id < %(past_id)s
            ORDER BY id DESC LIMIT %(count)s) m
        WHERE %(ballots_of)s::text[] IS NULL AND %(decided_by)s IS NULL)
    ORDER BY 1 DESC LIMIT %(count)s
)
SELECT position::text, @approval
FROM page, LATERAL (SELECT * FROM ripresa.approvals WHERE id = page.id LIMIT 1) a
ORDER BY page.position DESC

-- name: may_have_a_vote
-- This and the next only spare the engine the many that surely do not fit. A group's ballot, or that
-- of a member who is away, stays for those who have voted and for those whom `four_eyes` shuts out.
(name = %(voter)s OR (%(voter)s <> ALL (@authors) AND (a.votes = 0 OR %(voter)s NOT IN (
    SELECT member FROM ripresa.votes WHERE approval_id = a.id))))

-- name: may_be_stuck
-- It is not if enough approvers are named, or are in one group. The second and third cases only
-- find that out sooner. `listed` has nobody whom `four_eyes` shuts out, which spares a look-up.
CASE WHEN amendments ?| '{changes, involved}' THEN true
    WHEN quorum = 1 AND eligible[1] = ANY (%(approvers)s::text[]) THEN false
    WHEN quorum <= 2 AND @first_group ? (amendments #>> '{listed, 0}')
        AND (quorum = 1 OR @first_group ? (amendments #>> '{listed, 1}')) THEN false
    ELSE quorum > (
        SELECT greatest(
            count(*) FILTER (WHERE name = ANY (%(approvers)s::text[])),
            max(jsonb_array_length((%(groups)s::jsonb -> name) - @authors)))
        FROM unnest(eligible) AS name) END

-- name: first_group
(%(groups)s::jsonb -> eligible[1])

-- name: authors
CASE WHEN a.four_eyes THEN
    ARRAY[a.requested_by, a.requested_via] || (SELECT ARRAY[saved_by, saved_via] FROM (@version) v)
    ELSE '{}' END
