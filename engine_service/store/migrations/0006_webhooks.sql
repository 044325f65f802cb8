CREATE TABLE ripresa.webhooks (
    organisation_id bigint NOT NULL REFERENCES ripresa.organisations,
    name            text COLLATE "C" NOT NULL,
    -- The last segment of its URL. It proves nothing, so it is stored as it is.
    slug            text COLLATE "C" NOT NULL UNIQUE,
    scheme          text NOT NULL,
    secret_count    smallint NOT NULL,
    secrets         bytea NOT NULL,  -- Encrypted; see vault.py.
    PRIMARY KEY (organisation_id, name)
);

-- Says that one flow has had one delivery. It outlives the run, which retention may remove sooner.
CREATE TABLE ripresa.receipts (
    digest      bytea PRIMARY KEY,  -- Of the organisation, the webhook, the delivery and the flow.
    received_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX receipts_by_age ON ripresa.receipts (received_at);

-- The latest deliveries that were refused or matched nothing: a few of each webhook and outcome.
CREATE TABLE ripresa.missed_deliveries (
    organisation_id bigint NOT NULL,
    webhook         text COLLATE "C" NOT NULL,
    outcome         text COLLATE "C" NOT NULL,
    id              uuid NOT NULL,
    received_at     timestamptz NOT NULL,
    event_type      text NOT NULL,
    event_id        text NOT NULL,
    reason          text NOT NULL,
    message         bytea NOT NULL,
    PRIMARY KEY (organisation_id, webhook, outcome, id)
);

-- The events that the newest version of each flow turns into signals.
CREATE TABLE ripresa.signal_routes (
    organisation_id bigint NOT NULL,
    event           text COLLATE "C" NOT NULL,
    flow            text COLLATE "C" NOT NULL,
    PRIMARY KEY (organisation_id, event, flow)
);

-- Signals for a key that has had no run, or whose last has failed. The run that gets the key moves
-- them to `signals`.
CREATE TABLE ripresa.kept_signals (
    organisation_id bigint NOT NULL,
    flow            text COLLATE "C" NOT NULL,
    key             text COLLATE "C" NOT NULL,
    request_id      text COLLATE "C" NOT NULL,
    -- From the sequence of `signals`, so that it comes before any that is sent later.
    id              bigint NOT NULL,
    name            text NOT NULL,
    payload         bytea NOT NULL,
    digest          bytea NOT NULL,
    received_at     timestamptz NOT NULL DEFAULT now(),
    event           text COLLATE "C",  -- The name of the event that it came as.
    PRIMARY KEY (organisation_id, flow, key, request_id)
);
CREATE INDEX kept_signals_by_age ON ripresa.kept_signals (received_at);
-- The condition always holds. Only the list states it, so no look-up by key can choose this index.
CREATE INDEX kept_signals_in_order ON ripresa.kept_signals (organisation_id, id) WHERE id > 0;
