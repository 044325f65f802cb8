ALTER TABLE ripresa.waits
    -- How many undos a cancel would have to run. With none, it ends the run from outside.
    ADD COLUMN undos_left integer NOT NULL DEFAULT 0,
    -- It has failed or been cancelled, and is running its undos.
    ADD COLUMN undoing boolean NOT NULL DEFAULT false,
    -- Its walk is to hear of a cancel. Until it has, no commit can end the run.
    ADD COLUMN cancel_requested boolean NOT NULL DEFAULT false,
    -- That cancel comes from a run above, which has failed and holds. So this one holds too.
    ADD COLUMN keeps_undos boolean NOT NULL DEFAULT false;

-- Those that a failed run holds, or that a child has succeeded with and hands to its parent.
ALTER TABLE ripresa.runs ADD COLUMN undos_left integer NOT NULL DEFAULT 0;
