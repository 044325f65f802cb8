-- name: read
SELECT asked.ordinality, now(), @approval
FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (id uuid, organisation_id bigint)) WITH ORDINALITY asked,
    LATERAL (SELECT * FROM ripresa.approvals WHERE id = asked.id LIMIT 1) a
WHERE a.organisation_id = asked.organisation_id

-- name: change
-- Adds a vote or, with none, applies the deadline. Both meet on the approval's row, and each needs
-- it to be as its sender saw it: so of a decision and a deadline exactly one wins.
WITH asked AS (
    SELECT * FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (
        id uuid, run_id uuid, votes_seen smallint, outcome text, vote_id uuid, vote jsonb
    )) WITH ORDINALITY
), locked AS MATERIALIZED (
    SELECT FROM ripresa.waits WHERE run_id = ANY (ARRAY(SELECT run_id FROM asked))
    ORDER BY depth, run_id FOR UPDATE
), before AS MATERIALIZED (
    -- Locking gives each row as it is now, not as it was when the statement began.
    SELECT id, organisation_id, outcome, votes, deadline FROM ripresa.approvals
    WHERE id = ANY (ARRAY(SELECT id FROM asked)) AND (SELECT count(*) FROM locked) >= 0
    ORDER BY id FOR UPDATE
), changes AS MATERIALIZED (
    SELECT DISTINCT ON (id) a.*, b.organisation_id FROM before b JOIN asked a USING (id)
    WHERE b.outcome = 'pending' AND b.votes = a.votes_seen
        AND (b.deadline <= now()) = (a.vote IS NULL)
    ORDER BY id, a.ordinality
), changed AS (
    UPDATE ripresa.approvals t SET (outcome, votes, timed_out, settled_at) = (
        SELECT outcome, votes_seen + (vote IS NOT NULL)::integer, vote IS NULL,
            CASE WHEN outcome <> 'pending' THEN now() END
        FROM changes WHERE id = t.id)
    WHERE id = ANY (ARRAY(SELECT id FROM changes))
), voted AS (
    INSERT INTO ripresa.votes (
        approval_id, number, id, organisation_id, member, via, approves, comment, form, cast_at)
    SELECT c.id, c.votes_seen, c.vote_id, c.organisation_id, v.member, v.via, v.approves,
        decode(v.comment, 'base64'), decode(v.form, 'base64'), now()
    FROM changes c, jsonb_to_record(c.vote) AS v(
        member text, via text, approves boolean, comment text, form text)
    WHERE c.vote IS NOT NULL
), collected AS (
    DELETE FROM ripresa.ballots b
    WHERE approval_id = ANY (ARRAY(SELECT id FROM changes)) AND (
        SELECT outcome <> 'pending' OR vote ->> 'member' = b.member FROM changes
        WHERE id = b.approval_id)
), nudged AS (
    -- More than a nudge: it also voids any claim. While an approval is pending its run's holder can
    -- only be mailing or parking, and the run must wait neither for a slow mail server nor for a
    -- dead engine's claim to lapse. At the deadline the row is due anyway.
    UPDATE ripresa.waits SET state = 'waiting',
        epoch = CASE state WHEN 'claimed' THEN nextval('ripresa.epochs') ELSE epoch END,
        wake_at = CASE WHEN state = 'claimed' OR attempts = 0 THEN least(wake_at, now()) ELSE wake_at END
    WHERE run_id = ANY (ARRAY(
        SELECT run_id FROM changes WHERE outcome <> 'pending' AND vote IS NOT NULL))
)
SELECT ordinality, now() FROM changes

-- name: withdraw
WITH collected AS (DELETE FROM ripresa.ballots WHERE approval_id = %(id)s)
UPDATE ripresa.approvals SET outcome = 'withdrawn', settled_at = now()
WHERE id = %(id)s AND outcome = 'pending'

-- name: to_mail
SELECT a.ordinality, (
    SELECT json_agg(json_build_array(b.member, m.email, m.locale, b.mails) ORDER BY b.member)
    FROM ripresa.ballots b, LATERAL (
        SELECT * FROM ripresa.members
        WHERE (organisation_id, name) = (b.organisation_id, b.member) LIMIT 1) m
    WHERE b.approval_id = a.id AND b.mails < a.mails AND m.email <> '' AND m.roles @> '{approver}')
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
