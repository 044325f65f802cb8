-- Where the editor draws a flow's nodes. It is apart from the versions, so moving a box makes none.
CREATE TABLE ripresa.layouts (
    organisation_id bigint NOT NULL,
    name            text COLLATE "C" NOT NULL,
    -- A `ripresa.v1.Layout`.
    layout          bytea NOT NULL,
    PRIMARY KEY (organisation_id, name),
    FOREIGN KEY (organisation_id, name) REFERENCES ripresa.flows ON DELETE CASCADE
);
