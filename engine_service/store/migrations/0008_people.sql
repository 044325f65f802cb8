-- Only says that a group exists. Who is in it is on the members' own rows.
CREATE TABLE ripresa.groups (
    organisation_id bigint NOT NULL REFERENCES ripresa.organisations,
    name            text COLLATE "C" NOT NULL,
    PRIMARY KEY (organisation_id, name)
);

-- Columns and not tables, so that all that decides a member's vote is read with no join.
ALTER TABLE ripresa.members
    ADD COLUMN groups text[] NOT NULL DEFAULT '{}',
    -- Who may cast this member's votes, and until when.
    ADD COLUMN stand_in text COLLATE "C",
    ADD COLUMN stand_in_until timestamptz;

-- An approval's escalations and changes: see `Amendments` in core/panel.py. NULL for one that was
-- asked of a list of members and has stayed so. `eligible` and `ballots.member` may hold
-- `group:NAME` too, which is no member's name, so an engine that knows no groups counts no vote by it.
ALTER TABLE ripresa.approvals ADD COLUMN amendments jsonb;

-- An engine of the first release reads `eligible` before it waits for the approval's lock, and not
-- again. So it could count the vote of a member who was taken off meanwhile. This error makes it
-- send its statement again.
CREATE FUNCTION ripresa.check_last_voter() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT member <> ALL (NEW.eligible) FROM ripresa.votes
        WHERE (approval_id, number) = (NEW.id, OLD.votes)) THEN
        RAISE serialization_failure USING MESSAGE = 'the voter has been taken off the approval';
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER check_last_voter AFTER UPDATE OF votes ON ripresa.approvals
    FOR EACH ROW WHEN (NEW.amendments IS NOT NULL) EXECUTE FUNCTION ripresa.check_last_voter();
