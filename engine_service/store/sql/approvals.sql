-- name: read
SELECT asked.ordinality, now(), @approval
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (id uuid, organisation_id bigint)) WITH ORDINALITY asked,
    LATERAL (SELECT * FROM ripresa.approvals WHERE id = asked.id LIMIT 1) a
WHERE a.organisation_id = asked.organisation_id

-- name: change
-- Adds a vote or, with none, applies the deadline. Both meet on the approval's row, and each needs
-- it to be as this statement first saw it: so of a decision and a deadline exactly one wins.
WITH asked AS (
    SELECT * FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        id uuid, organisation_id bigint, vote_id uuid, member text, via text, approves boolean,
        comment text, form text, form_fits boolean
    )) WITH ORDINALITY
), allowed AS MATERIALIZED (
    SELECT DISTINCT ON (c.id) c.*, a.run_id, a.votes AS votes_seen, CASE
        WHEN c.vote_id IS NULL THEN a.outcome_on_timeout
        WHEN NOT c.approves THEN 'rejected'
        WHEN a.votes + 1 < a.quorum THEN 'pending'
        ELSE 'approved' END AS outcome
    FROM asked c, LATERAL (SELECT * FROM ripresa.approvals WHERE id = c.id LIMIT 1) a
    WHERE a.organisation_id = c.organisation_id AND a.settled_at IS NULL AND CASE
        WHEN c.vote_id IS NULL THEN a.deadline <= now()
        ELSE a.deadline > now() AND c.member = ANY (a.eligible) AND (c.form_fits OR a.form IS NULL)
            AND (a.votes = 0 OR c.member NOT IN (
                SELECT member FROM ripresa.votes WHERE approval_id = a.id)) END
    ORDER BY c.id, c.ordinality
), locked AS MATERIALIZED (
    SELECT FROM ripresa.waits WHERE run_id = ANY (ARRAY(SELECT run_id FROM allowed)) AND @short_lock_timeout
    ORDER BY depth, run_id FOR UPDATE
), changed AS (
    UPDATE ripresa.approvals a SET outcome = c.outcome, timed_out = c.vote_id IS NULL,
        votes = a.votes + (c.vote_id IS NOT NULL)::integer,
        settled_at = CASE WHEN c.outcome <> 'pending' THEN now() END
    FROM allowed c
    WHERE a.id = ANY (ARRAY[c.id]) AND a.settled_at IS NULL AND a.votes = ANY (ARRAY[c.votes_seen])
        AND (SELECT count(*) FROM locked) >= 0
    RETURNING a.*, c.ordinality, c.vote_id, c.member, c.via, c.approves, c.comment, c.form AS filled
), voted AS (
    INSERT INTO ripresa.votes (
        approval_id, number, id, organisation_id, member, via, approves, comment, form, cast_at)
    SELECT id, votes - 1, vote_id, organisation_id, member, via, approves,
        decode(comment, 'base64'), decode(filled, 'base64'), now()
    FROM changed WHERE NOT timed_out
), collected AS (
    DELETE FROM ripresa.ballots b USING changed a
    WHERE b.approval_id = ANY (ARRAY[a.id]) AND (a.outcome <> 'pending' OR a.member = b.member)
), nudged AS (
    -- More than a nudge: it also voids any claim. While an approval is pending its run's holder can
    -- only be mailing or parking, and the run must wait neither for a slow mail server nor for a
    -- dead engine's claim to lapse. At the deadline the row is due anyway.
    UPDATE ripresa.waits SET state = 'waiting',
        epoch = CASE state WHEN 'claimed' THEN nextval('ripresa.epochs') ELSE epoch END,
        wake_at = CASE WHEN state = 'claimed' OR attempts = 0 THEN least(wake_at, now()) ELSE wake_at END
    WHERE run_id = ANY (ARRAY(
        SELECT run_id FROM changed WHERE outcome <> 'pending' AND NOT timed_out))
)
-- The votes that this reads are the earlier ones.
SELECT ordinality, now(), @approval FROM changed a

-- name: withdraw
WITH collected AS (DELETE FROM ripresa.ballots WHERE approval_id = %(id)s)
UPDATE ripresa.approvals SET outcome = 'withdrawn', settled_at = now()
WHERE id = %(id)s AND outcome = 'pending'

-- name: to_mail
SELECT a.ordinality, (
    SELECT json_agg(json_build_object(
        'member', b.member, 'email', m.email, 'locale', m.locale, 'mails', b.mails) ORDER BY b.member)
    FROM ripresa.ballots b, LATERAL (
        SELECT * FROM ripresa.members
        WHERE (organisation_id, name) = (b.organisation_id, b.member) LIMIT 1) m
    WHERE b.approval_id = a.id AND b.mails < a.mails AND m.email <> '' AND m.roles @> '{approver}'
) AS addressees
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (id uuid, mails integer)) WITH ORDINALITY a

-- name: mailed
WITH noted AS (
    UPDATE ripresa.ballots SET mails = %(mails)s WHERE approval_id = %(id)s AND member = %(member)s
)
SELECT true FROM ripresa.approvals WHERE id = %(id)s AND outcome = 'pending'

-- name: list
-- Planned for its values. `position` orders the list, and comes from whichever index fits.
WITH matching AS NOT MATERIALIZED (
    SELECT id, outcome, deadline FROM ripresa.approvals
    WHERE organisation_id = %(organisation_id)s AND (%(run_id)s IS NULL OR run_id = %(run_id)s)
), page (position, id) AS (
    (SELECT b.approval_id, b.approval_id FROM ripresa.ballots b JOIN matching m ON m.id = b.approval_id
        WHERE (b.organisation_id, b.member) = (%(organisation_id)s, %(decidable_by)s)
            AND m.deadline > now() AND m.outcome = ANY (%(outcomes)s)
            AND b.approval_id >= %(first_id)s AND b.approval_id < %(past_id)s
        ORDER BY b.approval_id DESC LIMIT %(count)s)
    UNION ALL
    (SELECT v.id, v.approval_id FROM ripresa.votes v JOIN matching m ON m.id = v.approval_id
        WHERE (v.organisation_id, v.member) = (%(organisation_id)s, %(decided_by)s)
            AND m.outcome = ANY (%(outcomes)s) AND v.id >= %(first_id)s AND v.id < %(past_id)s
        ORDER BY v.id DESC LIMIT %(count)s)
    UNION ALL
    (SELECT m.id, m.id FROM unnest(%(outcomes)s::text[]) o, LATERAL (
            SELECT id FROM matching WHERE outcome = o AND id >= %(first_id)s AND id < %(past_id)s
            ORDER BY id DESC LIMIT %(count)s) m
        WHERE %(decidable_by)s IS NULL AND %(decided_by)s IS NULL)
    ORDER BY 1 DESC LIMIT %(count)s
)
SELECT position::text, @approval
FROM page, LATERAL (SELECT * FROM ripresa.approvals WHERE id = page.id LIMIT 1) a
ORDER BY page.position DESC
