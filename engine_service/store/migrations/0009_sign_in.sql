-- Signing in to the console, with a token or by OpenID Connect.

-- An account at a provider, and the member that it signs in as.
CREATE TABLE ripresa.identities (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    organisation_id bigint NOT NULL,
    member          text COLLATE "C" NOT NULL,
    issuer          text COLLATE "C" NOT NULL,
    subject         text COLLATE "C" NOT NULL,
    UNIQUE (issuer, subject, organisation_id),
    FOREIGN KEY (organisation_id, member) REFERENCES ripresa.members ON DELETE CASCADE
);
CREATE INDEX identities_by_member ON ripresa.identities (organisation_id, member, id);

-- A session belongs to the token or the identity that began it, and goes with it.
CREATE TABLE ripresa.sessions (
    hash        bytea PRIMARY KEY,  -- SHA-256, as of a token.
    token_id    uuid REFERENCES ripresa.tokens ON DELETE CASCADE,
    identity_id bigint REFERENCES ripresa.identities ON DELETE CASCADE,
    expires_at  timestamptz NOT NULL,
    CHECK (num_nonnulls(token_id, identity_id) = 1)
);
CREATE INDEX sessions_by_token ON ripresa.sessions (token_id);
CREATE INDEX sessions_by_identity ON ripresa.sessions (identity_id);
CREATE INDEX sessions_by_expiry ON ripresa.sessions (expires_at);

-- Someone whom the provider has vouched for, and who has yet to choose an organisation.
CREATE TABLE ripresa.sign_in_tickets (
    hash       bytea PRIMARY KEY,
    issuer     text COLLATE "C" NOT NULL,
    subject    text COLLATE "C" NOT NULL,
    expires_at timestamptz NOT NULL
);
