SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA ripresa;
CREATE FUNCTION ripresa.refuse_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE 'this row of % is a record, and cannot be changed', TG_TABLE_NAME;
END $$;
CREATE TABLE ripresa.approvals (
    id uuid NOT NULL,
    organisation_id bigint NOT NULL,
    run_id uuid NOT NULL,
    flow text NOT NULL,
    version integer NOT NULL,
    node_id text NOT NULL,
    title bytea NOT NULL,
    description bytea NOT NULL,
    form bytea,
    quorum smallint NOT NULL,
    four_eyes boolean NOT NULL,
    eligible text[] NOT NULL,
    requested_by text NOT NULL,
    requested_via text NOT NULL,
    requested_at timestamp with time zone NOT NULL,
    deadline timestamp with time zone NOT NULL,
    outcome_on_timeout text NOT NULL,
    votes smallint DEFAULT 0 NOT NULL,
    outcome text DEFAULT 'pending'::text NOT NULL COLLATE pg_catalog."C",
    timed_out boolean DEFAULT false NOT NULL,
    settled_at timestamp with time zone,
    CONSTRAINT approvals_outcome_check CHECK ((outcome = ANY (ARRAY['pending'::text, 'approved'::text, 'rejected'::text, 'skipped'::text, 'withdrawn'::text])))
);
CREATE TABLE ripresa.audit (
    id bigint NOT NULL,
    organisation_id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    actor text NOT NULL,
    via text NOT NULL,
    action text NOT NULL,
    subject text NOT NULL,
    detail text NOT NULL
);
ALTER TABLE ripresa.audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME ripresa.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE ripresa.ballots (
    approval_id uuid NOT NULL,
    member text NOT NULL COLLATE pg_catalog."C",
    organisation_id bigint NOT NULL,
    mails smallint DEFAULT 0 NOT NULL
);
CREATE TABLE ripresa.connections (
    organisation_id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    origin text NOT NULL,
    credential_names text[] NOT NULL,
    credentials bytea
);
CREATE SEQUENCE ripresa.epochs
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE ripresa.flow_versions (
    organisation_id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    graph bytea NOT NULL,
    calls jsonb NOT NULL,
    saved_by text NOT NULL,
    saved_via text NOT NULL,
    saved_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE ripresa.flows (
    organisation_id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    oldest integer DEFAULT 1 NOT NULL,
    newest integer DEFAULT 0 NOT NULL,
    event text,
    schedule text,
    tick timestamp with time zone,
    next_run_id uuid,
    last_run_id uuid
);
CREATE TABLE ripresa.joined_requests (
    organisation_id bigint NOT NULL,
    request_id text NOT NULL COLLATE pg_catalog."C",
    run_id uuid NOT NULL,
    input bytea NOT NULL
);
CREATE TABLE ripresa.members (
    organisation_id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    roles text[] NOT NULL,
    email text NOT NULL,
    locale text NOT NULL,
    CONSTRAINT members_roles_check CHECK ((roles <@ '{viewer,starter,author,operator,approver,admin}'::text[]))
);
CREATE TABLE ripresa.migrations (
    name text NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE ripresa.organisations (
    id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C"
);
ALTER TABLE ripresa.organisations ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME ripresa.organisations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE ripresa.runs (
    id uuid NOT NULL,
    organisation_id bigint NOT NULL,
    flow text NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    graph bytea,
    request_id text COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    labels jsonb NOT NULL,
    input bytea NOT NULL,
    parent_run_id uuid,
    callers text[] NOT NULL,
    started_by text NOT NULL,
    started_via text NOT NULL,
    started_at timestamp with time zone NOT NULL,
    outcome text NOT NULL COLLATE pg_catalog."C",
    output bytea,
    reason text,
    message bytea,
    node_id text,
    continuation bytea,
    ended_at timestamp with time zone,
    CONSTRAINT runs_outcome_check CHECK ((outcome = ANY (ARRAY['unfinished'::text, 'succeeded'::text, 'failed'::text, 'cancelled'::text])))
);
CREATE TABLE ripresa.signals (
    id bigint NOT NULL,
    organisation_id bigint NOT NULL,
    run_id uuid NOT NULL,
    name text NOT NULL,
    payload bytea,
    request_id text,
    digest bytea NOT NULL,
    received_at timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE ripresa.signals ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME ripresa.signals_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE ripresa.steps (
    run_id uuid NOT NULL,
    last_position integer NOT NULL,
    organisation_id bigint NOT NULL,
    steps bytea NOT NULL
);
CREATE TABLE ripresa.tokens (
    id uuid NOT NULL,
    hash bytea NOT NULL,
    organisation_id bigint,
    member text NOT NULL COLLATE pg_catalog."C",
    description text NOT NULL,
    may_act_for boolean NOT NULL,
    may_decide_for boolean NOT NULL,
    approval_id uuid,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone,
    revoked_at timestamp with time zone,
    CONSTRAINT tokens_check CHECK (((organisation_id IS NOT NULL) OR (member = ANY (ARRAY['worker'::text, 'owner'::text]))))
);
CREATE TABLE ripresa.votes (
    approval_id uuid NOT NULL,
    number smallint NOT NULL,
    id uuid NOT NULL,
    organisation_id bigint NOT NULL,
    member text NOT NULL COLLATE pg_catalog."C",
    via text NOT NULL,
    approves boolean NOT NULL,
    comment bytea NOT NULL,
    form bytea,
    cast_at timestamp with time zone NOT NULL
);
CREATE TABLE ripresa.waits (
    run_id uuid NOT NULL,
    organisation_id bigint NOT NULL,
    depth smallint NOT NULL,
    state text NOT NULL,
    wake_at timestamp with time zone NOT NULL,
    epoch bigint NOT NULL,
    commits integer NOT NULL,
    attempts smallint NOT NULL,
    nudged boolean NOT NULL,
    last_error text NOT NULL,
    node_id text NOT NULL,
    kind text NOT NULL,
    approval_id uuid,
    child_run_id uuid,
    continuation bytea NOT NULL,
    parked boolean GENERATED ALWAYS AS (((state = 'waiting'::text) OR (kind = 'approval'::text))) STORED,
    CONSTRAINT waits_state_check CHECK ((state = ANY (ARRAY['waiting'::text, 'claimed'::text])))
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000');
INSERT INTO ripresa.approvals VALUES ('01a2d792-5378-73a9-8eba-20d0f38c73da', 1, '01a2d792-5372-7a49-b184-ce4cc63486f5', 'approval', 1, 'q', '\x6e756c6c', '\x', '\x7b2270726f70657274696573223a7b22646179223a7b22666f726d6174223a2264617465227d7d7d', 1, false, '{ada}', 'ada', '', '2027-01-02 18:03:40.792229+00', '2027-01-09 18:03:40.792229+00', 'rejected', 1, 'approved', false, '2027-01-02 18:03:40.820419+00');
INSERT INTO ripresa.audit OVERRIDING SYSTEM VALUE VALUES (1, 0, '2027-01-02 18:03:39.591279+00', '(database)', '', 'CreateToken', '01a2d792-4ecb-710e-9ca8-1cbb076b8bb3', '{"id":"01a2d792-4ecb-710e-9ca8-1cbb076b8bb3","member":"worker","description":"","may_act_for":false,"may_decide_for":false,"created_at":"2027-01-02T18:03:39.591279Z","expires_at":null,"revoked_at":null}');
INSERT INTO ripresa.audit OVERRIDING SYSTEM VALUE VALUES (2, 0, '2027-01-02 18:03:39.591279+00', '(database)', '', 'CreateToken', '01a2d792-4ecd-7126-8e58-5af4aef0b00b', '{"id":"01a2d792-4ecd-7126-8e58-5af4aef0b00b","member":"owner","description":"","may_act_for":false,"may_decide_for":false,"created_at":"2027-01-02T18:03:39.591279Z","expires_at":null,"revoked_at":null}');
INSERT INTO ripresa.audit OVERRIDING SYSTEM VALUE VALUES (3, 1, '2027-01-02 18:03:40.710328+00', '(database)', '', 'CreateToken', '01a2d792-5331-78e9-8419-3aa346a4a9b8', '{"id":"01a2d792-5331-78e9-8419-3aa346a4a9b8","member":"ada","description":"","may_act_for":false,"may_decide_for":false,"created_at":"2027-01-02T18:03:40.710328Z","expires_at":null,"revoked_at":null}');
INSERT INTO ripresa.audit OVERRIDING SYSTEM VALUE VALUES (4, 1, '2027-01-02 18:03:40.753809+00', 'ada', '', 'SaveFlow', 'approval', '{"version":1}');
INSERT INTO ripresa.audit OVERRIDING SYSTEM VALUE VALUES (5, 1, '2027-01-02 18:03:40.770408+00', 'ada', '', 'SaveFlow', 'signal', '{"version":1}');
INSERT INTO ripresa.flow_versions VALUES (1, 'approval', 1, '\x0a08617070726f76616c1a3a0a05737461727452310a2f0a2d0a0a70726f70657274696573121f2a1d0a1b0a02627912152a130a110a06666f726d617412071a05656d61696c1a4a0a0171aa01440a117b7b20696e7075742e7469746c65207d7d422f0a2d0a0a70726f70657274696573121f2a1d0a1b0a0364617912142a120a100a06666f726d617412061a04646174651a0e0a057061757365a201040a02304d1a570a04646f6e659a014e0a4c1a4a7b7b205b696e7075742e62792c2073746570732e712e6465636973696f6e735b305d2e666f726d2e6461792c2073746570732e712e6f7574636f6d20697320646566696e65645d207d7d220a0a0573746172741a017122140a01711208617070726f7665641a057061757365220d0a0570617573651a04646f6e65', '[]', 'ada', '', '2027-01-02 18:03:40.753809+00');
INSERT INTO ripresa.flow_versions VALUES (1, 'signal', 1, '\x0a067369676e616c1a090a05737461727452001a1b0a0477616974ba01120a107b7b205b696e7075742e69645d207d7d1a1d0a04646f6e659a01140a121a107b7b2073746570732e77616974207d7d220d0a0573746172741a0477616974220c0a04776169741a04646f6e65', '[]', 'ada', '', '2027-01-02 18:03:40.770408+00');
INSERT INTO ripresa.flows VALUES (1, 'approval', 1, 1, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.flows VALUES (1, 'signal', 1, 1, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.members VALUES (1, 'ada', '{viewer,starter,author,operator,approver,admin}', '', 'en');
INSERT INTO ripresa.migrations VALUES ('0001_first.sql', '2027-01-02 18:03:39.370819+00');
INSERT INTO ripresa.organisations OVERRIDING SYSTEM VALUE VALUES (1, 'acme');
INSERT INTO ripresa.runs VALUES ('01a2d792-5372-7a49-b184-ce4cc63486f5', 1, 'approval', 1, NULL, NULL, NULL, '{}', '\x7b226279223a20226e6f626f6479222c20227469746c65223a206e756c6c7d', NULL, '{}', 'ada', '', '2027-01-02 18:03:40.786643+00', 'unfinished', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.runs VALUES ('01a2d792-539e-7ac4-ae7a-6dd22eea9f50', 1, 'signal', 1, NULL, NULL, NULL, '{}', '\x7b226964223a20377d', NULL, '{}', 'ada', '', '2027-01-02 18:03:40.830673+00', 'unfinished', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.signals OVERRIDING SYSTEM VALUE VALUES (1, 1, '01a2d792-539e-7ac4-ae7a-6dd22eea9f50', '[7]', '\x22686561726422', '4dfb02214b5fac2b5819cf36b6ee4b10', '\xedff572c310099692e8fb70389a9bdb33be473682417132a3b42bca78b342a3d', '2027-01-02 18:03:40.850093+00');
INSERT INTO ripresa.steps VALUES ('01a2d792-5372-7a49-b184-ce4cc63486f5', 0, 1, '\x919d00a57374617274a774726967676572d7ffbce1d2206b393bfcd7ffbce1d2206b393bfcc2a0a26f6bc0a0c4000000');
INSERT INTO ripresa.steps VALUES ('01a2d792-539e-7ac4-ae7a-6dd22eea9f50', 0, 1, '\x919d00a57374617274a774726967676572d7ffc7f218a06b393bfcd7ffc7f218a06b393bfcc2a0a26f6bc0a0c4000000');
INSERT INTO ripresa.votes VALUES ('01a2d792-5378-73a9-8eba-20d0f38c73da', 0, '01a2d792-538f-740c-9066-3900d2d4ce8c', 1, 'ada', '', true, '\x', '\x7b22646179223a22746f6d6f72726f77227d', '2027-01-02 18:03:40.820419+00');
INSERT INTO ripresa.waits VALUES ('01a2d792-5372-7a49-b184-ce4cc63486f5', 1, 0, 'waiting', '2027-01-02 18:03:40.820419+00', 1, 1, 0, false, '', 'q', 'approval', '01a2d792-5378-73a9-8eba-20d0f38c73da', NULL, '\x08011a01711a05737461727438024a590a450a01711208617070726f76616c1801220c08fcf7e4d9061088e9e1f90228013a2430316132643739322d353337382d373361392d386562612d32306430663338633733646110021a0c08fcec89da061088e9e1f9022001', DEFAULT);
INSERT INTO ripresa.waits VALUES ('01a2d792-539e-7ac4-ae7a-6dd22eea9f50', 1, 0, 'waiting', '2027-01-02 18:03:40.850093+00', 2, 1, 0, true, '', 'wait', 'signal', NULL, NULL, '\x08011a0573746172741a047761697438024a340a200a047761697412067369676e616c1801220c08fcf7e4d90610a88cf28f03280110051a0c08fcec89da0610a88cf28f032001', DEFAULT);
SELECT pg_catalog.setval('ripresa.audit_id_seq', 5, true);
SELECT pg_catalog.setval('ripresa.epochs', 2, true);
SELECT pg_catalog.setval('ripresa.organisations_id_seq', 2, true);
SELECT pg_catalog.setval('ripresa.signals_id_seq', 1, true);
ALTER TABLE ONLY ripresa.approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY ripresa.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY ripresa.ballots
    ADD CONSTRAINT ballots_pkey PRIMARY KEY (approval_id, member);
ALTER TABLE ONLY ripresa.connections
    ADD CONSTRAINT connections_pkey PRIMARY KEY (organisation_id, name);
ALTER TABLE ONLY ripresa.flow_versions
    ADD CONSTRAINT flow_versions_pkey PRIMARY KEY (organisation_id, name, version);
ALTER TABLE ONLY ripresa.flows
    ADD CONSTRAINT flows_pkey PRIMARY KEY (organisation_id, name);
ALTER TABLE ONLY ripresa.joined_requests
    ADD CONSTRAINT joined_requests_pkey PRIMARY KEY (organisation_id, request_id);
ALTER TABLE ONLY ripresa.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (organisation_id, name);
ALTER TABLE ONLY ripresa.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (name);
ALTER TABLE ONLY ripresa.organisations
    ADD CONSTRAINT organisations_name_key UNIQUE (name);
ALTER TABLE ONLY ripresa.organisations
    ADD CONSTRAINT organisations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY ripresa.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY ripresa.signals
    ADD CONSTRAINT signals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY ripresa.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (run_id, last_position);
ALTER TABLE ONLY ripresa.tokens
    ADD CONSTRAINT tokens_hash_key UNIQUE (hash);
ALTER TABLE ONLY ripresa.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);
ALTER TABLE ONLY ripresa.votes
    ADD CONSTRAINT votes_pkey PRIMARY KEY (approval_id, number);
ALTER TABLE ONLY ripresa.waits
    ADD CONSTRAINT waits_pkey PRIMARY KEY (run_id);
CREATE INDEX approvals_by_outcome ON ripresa.approvals USING btree (organisation_id, outcome, id) WHERE (organisation_id > 0);
CREATE INDEX approvals_by_run ON ripresa.approvals USING btree (run_id);
CREATE INDEX audit_by_organisation ON ripresa.audit USING btree (organisation_id, id);
CREATE INDEX ballots_by_member ON ripresa.ballots USING btree (organisation_id, member, approval_id) WHERE (organisation_id > 0);
CREATE INDEX flows_by_event ON ripresa.flows USING btree (organisation_id, event) WHERE (event IS NOT NULL);
CREATE INDEX joined_requests_by_run ON ripresa.joined_requests USING btree (run_id);
CREATE INDEX links_by_expiry ON ripresa.tokens USING btree (expires_at) WHERE (approval_id IS NOT NULL);
CREATE INDEX members_who_approve ON ripresa.members USING btree (organisation_id) WHERE (roles @> '{approver}'::text[]);
CREATE INDEX runs_by_flow ON ripresa.runs USING btree (organisation_id, flow, outcome, id) WHERE (organisation_id > 0);
CREATE INDEX runs_by_key ON ripresa.runs USING btree (organisation_id, flow, key, ended_at) WHERE (key IS NOT NULL);
CREATE INDEX runs_by_label ON ripresa.runs USING gin (labels jsonb_path_ops) WITH (gin_pending_list_limit='256') WHERE (labels <> '{}'::jsonb);
CREATE INDEX runs_by_outcome ON ripresa.runs USING btree (organisation_id, outcome, id) WHERE (organisation_id > 0);
CREATE INDEX runs_by_parent ON ripresa.runs USING btree (parent_run_id) WHERE (parent_run_id IS NOT NULL);
CREATE UNIQUE INDEX runs_by_request ON ripresa.runs USING btree (organisation_id, request_id) WHERE (request_id IS NOT NULL);
CREATE UNIQUE INDEX runs_holding_key ON ripresa.runs USING btree (organisation_id, flow, key) WHERE ((key IS NOT NULL) AND (outcome = 'unfinished'::text));
CREATE INDEX signals_by_run ON ripresa.signals USING btree (run_id, id) WHERE (run_id IS NOT NULL);
CREATE INDEX tokens_by_member ON ripresa.tokens USING btree (organisation_id, member);
CREATE INDEX votes_by_member ON ripresa.votes USING btree (organisation_id, member, id) WHERE (organisation_id > 0);
CREATE INDEX waits_by_organisation ON ripresa.waits USING btree (organisation_id, wake_at);
CREATE INDEX waits_by_wake_at ON ripresa.waits USING btree (wake_at);
CREATE INDEX waits_in_back_off ON ripresa.waits USING btree (attempts) WHERE (attempts > 0);
CREATE TRIGGER keep BEFORE DELETE OR UPDATE ON ripresa.approvals FOR EACH ROW WHEN ((old.outcome <> 'pending'::text)) EXECUTE FUNCTION ripresa.refuse_change();
CREATE TRIGGER keep BEFORE DELETE OR UPDATE ON ripresa.audit FOR EACH ROW EXECUTE FUNCTION ripresa.refuse_change();
CREATE TRIGGER keep BEFORE DELETE OR UPDATE ON ripresa.votes FOR EACH ROW EXECUTE FUNCTION ripresa.refuse_change();
ALTER TABLE ONLY ripresa.connections
    ADD CONSTRAINT connections_organisation_id_fkey FOREIGN KEY (organisation_id) REFERENCES ripresa.organisations(id);
ALTER TABLE ONLY ripresa.flow_versions
    ADD CONSTRAINT flow_versions_organisation_id_fkey FOREIGN KEY (organisation_id) REFERENCES ripresa.organisations(id);
ALTER TABLE ONLY ripresa.flows
    ADD CONSTRAINT flows_organisation_id_fkey FOREIGN KEY (organisation_id) REFERENCES ripresa.organisations(id);
ALTER TABLE ONLY ripresa.members
    ADD CONSTRAINT members_organisation_id_fkey FOREIGN KEY (organisation_id) REFERENCES ripresa.organisations(id);
ALTER TABLE ONLY ripresa.runs
    ADD CONSTRAINT runs_parent_run_id_fkey FOREIGN KEY (parent_run_id) REFERENCES ripresa.runs(id) ON DELETE SET NULL;
ALTER TABLE ONLY ripresa.tokens
    ADD CONSTRAINT tokens_organisation_id_member_fkey FOREIGN KEY (organisation_id, member) REFERENCES ripresa.members(organisation_id, name) ON DELETE CASCADE;
