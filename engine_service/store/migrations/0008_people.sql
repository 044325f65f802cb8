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

-- An approval's escalations and changes: see `Amendments` in core/panels. NULL for one that was
-- asked of a list of members and has stayed so. `eligible` and `ballots.member` may hold
-- `group:NAME` too, which is no member's name, so an engine that knows no groups counts no vote by it.
ALTER TABLE ripresa.approvals ADD COLUMN amendments jsonb;
