-- This only adds, as engines of the release before it go on running during a deploy. `waits` is
-- locked before `runs`, which is the order in which their commits lock the two.

-- While a run has branches: every wait but its effects in flight, as MessagePack. The columns that
-- describe one wait then hold the earliest. NULL for a run with a single strand.
ALTER TABLE ripresa.waits ADD COLUMN all_waits bytea;

-- The large texts of a continuation, in parts that are written once. See core/walk/prefixes.py.
CREATE TABLE ripresa.parts (
    run_id uuid NOT NULL REFERENCES ripresa.runs ON DELETE CASCADE,
    number integer NOT NULL,
    index  integer NOT NULL,
    data   bytea NOT NULL,
    PRIMARY KEY (run_id, number, index)
);
