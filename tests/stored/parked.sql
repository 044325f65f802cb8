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
INSERT INTO ripresa.approvals VALUES ('01a2d6a1-0852-7c8f-860e-4648611c2c39', 1, '01a2d6a1-0851-7da9-a5cf-095c04e000a8', 'approval', 1, 'it', '\x476f2061686561643f', '\x', NULL, 1, false, '{ada}', 'ada', '', '2027-01-02 13:40:07.378785+00', '2027-01-09 13:40:07.378785+00', 'rejected', 1, 'approved', false, '2027-01-02 13:40:07.401835+00');
INSERT INTO ripresa.audit OVERRIDING SYSTEM VALUE VALUES (1, 0, '2027-01-02 13:40:06.849485+00', '(database)', '', 'CreateToken', '01a2d6a1-0643-7deb-8c9a-ed436de4d1b9', '{"id":"01a2d6a1-0643-7deb-8c9a-ed436de4d1b9","member":"worker","description":"","may_act_for":false,"may_decide_for":false,"created_at":"2027-01-02T13:40:06.849485Z","expires_at":null,"revoked_at":null}');
INSERT INTO ripresa.audit OVERRIDING SYSTEM VALUE VALUES (2, 0, '2027-01-02 13:40:06.849485+00', '(database)', '', 'CreateToken', '01a2d6a1-0644-7ec0-a7af-1e3655b47dfa', '{"id":"01a2d6a1-0644-7ec0-a7af-1e3655b47dfa","member":"owner","description":"","may_act_for":false,"may_decide_for":false,"created_at":"2027-01-02T13:40:06.849485Z","expires_at":null,"revoked_at":null}');
INSERT INTO ripresa.audit OVERRIDING SYSTEM VALUE VALUES (3, 1, '2027-01-02 13:40:07.335437+00', '(database)', '', 'CreateToken', '01a2d6a1-082a-79df-b445-31a4eb597894', '{"id":"01a2d6a1-082a-79df-b445-31a4eb597894","member":"ada","description":"","may_act_for":false,"may_decide_for":false,"created_at":"2027-01-02T13:40:07.335437Z","expires_at":null,"revoked_at":null}');
INSERT INTO ripresa.audit OVERRIDING SYSTEM VALUE VALUES (4, 1, '2027-01-02 13:40:07.348474+00', 'ada', '', 'SaveConnection', 'shop', '{"origin":"http://127.0.0.1:44689","credential_names":[]}');
INSERT INTO ripresa.audit OVERRIDING SYSTEM VALUE VALUES (5, 1, '2027-01-02 13:40:07.353678+00', 'ada', '', 'SaveFlow', 'delay', '{"version":1}');
INSERT INTO ripresa.audit OVERRIDING SYSTEM VALUE VALUES (6, 1, '2027-01-02 13:40:07.358157+00', 'ada', '', 'SaveFlow', 'approval', '{"version":1}');
INSERT INTO ripresa.audit OVERRIDING SYSTEM VALUE VALUES (7, 1, '2027-01-02 13:40:07.361557+00', 'ada', '', 'SaveFlow', 'signal', '{"version":1}');
INSERT INTO ripresa.audit OVERRIDING SYSTEM VALUE VALUES (8, 1, '2027-01-02 13:40:07.364335+00', 'ada', '', 'SaveFlow', 'subflow', '{"version":1}');
INSERT INTO ripresa.audit OVERRIDING SYSTEM VALUE VALUES (9, 1, '2027-01-02 13:40:07.366497+00', 'ada', '', 'SaveFlow', 'retry', '{"version":1}');
INSERT INTO ripresa.audit OVERRIDING SYSTEM VALUE VALUES (10, 1, '2027-01-02 13:40:07.36889+00', 'ada', '', 'SaveFlow', 'effect', '{"version":1}');
INSERT INTO ripresa.audit OVERRIDING SYSTEM VALUE VALUES (11, 1, '2027-01-02 13:40:07.408565+00', 'ada', '', 'SaveFlow', 'cron', '{"version":1}');
INSERT INTO ripresa.connections VALUES (1, 'shop', 'http://127.0.0.1:44689', '{}', NULL);
INSERT INTO ripresa.flow_versions VALUES (1, 'delay', 1, '\x0a0564656c61791a090a05737461727452001a290a046b6565705a210a1f0a1d0a016e12181a167b7b2039303037313939323534373430393933207d7d1a110a04656163688201080a065b27c3a9275d1a0a0a026974a201030a01311a0a0a056c656176659201001a380a04646f6e659a012f0a2d1a2b7b7b205b72756e2e666c6f772c20766172732e6e2c2073746570732e656163682e7061737365735d207d7d220d0a0573746172741a046b656570220c0a046b6565701a046561636822100a04656163681204626f64791a026974220b0a0269741a056c65617665220d0a0573746172741a04646f6e65', '[]', 'ada', '', '2027-01-02 13:40:07.353678+00');
INSERT INTO ripresa.flow_versions VALUES (1, 'approval', 1, '\x0a08617070726f76616c1a090a05737461727452001a290a046b6565705a210a1f0a1d0a016e12181a167b7b2039303037313939323534373430393933207d7d1a110a04656163688201080a065b27c3a9275d1a120a026974aa010b0a09476f2061686561643f1a0a0a056c656176659201001a380a04646f6e659a012f0a2d1a2b7b7b205b72756e2e666c6f772c20766172732e6e2c2073746570732e656163682e7061737365735d207d7d220d0a0573746172741a046b656570220c0a046b6565701a046561636822100a04656163681204626f64791a02697422150a0269741208617070726f7665641a056c65617665220d0a0573746172741a04646f6e65', '[]', 'ada', '', '2027-01-02 13:40:07.358157+00');
INSERT INTO ripresa.flow_versions VALUES (1, 'signal', 1, '\x0a067369676e616c1a090a05737461727452001a290a046b6565705a210a1f0a1d0a016e12181a167b7b2039303037313939323534373430393933207d7d1a110a04656163688201080a065b27c3a9275d1a0b0a026974ba01040a02676f1a0a0a056c656176659201001a380a04646f6e659a012f0a2d1a2b7b7b205b72756e2e666c6f772c20766172732e6e2c2073746570732e656163682e7061737365735d207d7d220d0a0573746172741a046b656570220c0a046b6565701a046561636822100a04656163681204626f64791a026974220b0a0269741a056c65617665220d0a0573746172741a04646f6e65', '[]', 'ada', '', '2027-01-02 13:40:07.361557+00');
INSERT INTO ripresa.flow_versions VALUES (1, 'subflow', 1, '\x0a07737562666c6f771a090a05737461727452001a290a046b6565705a210a1f0a1d0a016e12181a167b7b2039303037313939323534373430393933207d7d1a110a04656163688201080a065b27c3a9275d1a0e0a026974ca01070a0564656c61791a0a0a056c656176659201001a380a04646f6e659a012f0a2d1a2b7b7b205b72756e2e666c6f772c20766172732e6e2c2073746570732e656163682e7061737365735d207d7d220d0a0573746172741a046b656570220c0a046b6565701a046561636822100a04656163681204626f64791a026974220b0a0269741a056c65617665220d0a0573746172741a04646f6e65', '[["delay", 0]]', 'ada', '', '2027-01-02 13:40:07.364335+00');
INSERT INTO ripresa.flow_versions VALUES (1, 'retry', 1, '\x0a0572657472791a090a05737461727452001a290a046b6565705a210a1f0a1d0a016e12181a167b7b2039303037313939323534373430393933207d7d1a110a04656163688201080a065b27c3a9275d1a380a026974b201310a04504f535412212f613561663439636135646435346465353962633739626132653830323733666642005a0473686f701a0a0a056c656176659201001a380a04646f6e659a012f0a2d1a2b7b7b205b72756e2e666c6f772c20766172732e6e2c2073746570732e656163682e7061737365735d207d7d220d0a0573746172741a046b656570220c0a046b6565701a046561636822100a04656163681204626f64791a026974220b0a0269741a056c65617665220d0a0573746172741a04646f6e65', '[]', 'ada', '', '2027-01-02 13:40:07.366497+00');
INSERT INTO ripresa.flow_versions VALUES (1, 'effect', 1, '\x0a066566666563741a090a05737461727452001a290a046b6565705a210a1f0a1d0a016e12181a167b7b2039303037313939323534373430393933207d7d1a110a04656163688201080a065b27c3a9275d1a360a026974b2012f0a04504f535412212f39626235653839386334636534336530393933616463623264316564386130395a0473686f701a0a0a056c656176659201001a380a04646f6e659a012f0a2d1a2b7b7b205b72756e2e666c6f772c20766172732e6e2c2073746570732e656163682e7061737365735d207d7d220d0a0573746172741a046b656570220c0a046b6565701a046561636822100a04656163681204626f64791a026974220b0a0269741a056c65617665220d0a0573746172741a04646f6e65', '[]', 'ada', '', '2027-01-02 13:40:07.36889+00');
INSERT INTO ripresa.flow_versions VALUES (1, 'cron', 1, '\x0a0463726f6e1a160a057374617274520d220b2a202a202a202a202a202a', '[]', 'ada', '', '2027-01-02 13:40:07.408565+00');
INSERT INTO ripresa.flows VALUES (1, 'delay', 1, 1, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.flows VALUES (1, 'approval', 1, 1, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.flows VALUES (1, 'signal', 1, 1, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.flows VALUES (1, 'subflow', 1, 1, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.flows VALUES (1, 'retry', 1, 1, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.flows VALUES (1, 'effect', 1, 1, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.flows VALUES (1, 'cron', 1, 1, NULL, '* * * * * * UTC', '2027-01-02 13:40:08+00', '01a2d6a1-0ac0-7000-badd-ce3493c86702', NULL);
INSERT INTO ripresa.members VALUES (1, 'ada', '{viewer,starter,author,operator,approver,admin}', '', 'en');
INSERT INTO ripresa.migrations VALUES ('0001_first.sql', '2027-01-02 13:40:06.801567+00');
INSERT INTO ripresa.organisations OVERRIDING SYSTEM VALUE VALUES (1, 'acme');
INSERT INTO ripresa.runs VALUES ('01a2d6a1-084a-751a-b990-f994a815c0d9', 1, 'delay', 1, NULL, NULL, NULL, '{}', '\x7b7d', NULL, '{}', 'ada', '', '2027-01-02 13:40:07.370319+00', 'unfinished', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.runs VALUES ('01a2d6a1-0851-7da9-a5cf-095c04e000a8', 1, 'approval', 1, NULL, NULL, NULL, '{}', '\x7b7d', NULL, '{}', 'ada', '', '2027-01-02 13:40:07.377854+00', 'unfinished', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.runs VALUES ('01a2d6a1-085a-714f-842c-a53effdf659c', 1, 'signal', 1, NULL, NULL, NULL, '{}', '\x7b7d', NULL, '{}', 'ada', '', '2027-01-02 13:40:07.386082+00', 'unfinished', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.runs VALUES ('01a2d6a1-085c-7f37-939a-0730cffa95ca', 1, 'subflow', 1, NULL, NULL, NULL, '{}', '\x7b7d', NULL, '{}', 'ada', '', '2027-01-02 13:40:07.388951+00', 'unfinished', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.runs VALUES ('01a2d6a1-085e-7364-be11-eb796ba06dc9', 1, 'delay', 1, NULL, NULL, NULL, '{}', '\x7b7d', '01a2d6a1-085c-7f37-939a-0730cffa95ca', '{subflow}', 'ada', '', '2027-01-02 13:40:07.390212+00', 'unfinished', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.runs VALUES ('01a2d6a1-0860-7b53-88f7-c312fa940d45', 1, 'retry', 1, NULL, NULL, NULL, '{}', '\x7b7d', NULL, '{}', 'ada', '', '2027-01-02 13:40:07.392708+00', 'unfinished', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.runs VALUES ('01a2d6a1-0866-786e-903b-846081aefb15', 1, 'effect', 1, NULL, NULL, NULL, '{}', '\x7b7d', NULL, '{}', 'ada', '', '2027-01-02 13:40:07.398527+00', 'unfinished', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.runs VALUES ('01a2d6a1-0c55-771e-85e8-067291658578', 1, 'start', 0, '\x0a0573746172741a090a05737461727452001a290a046b6565705a210a1f0a1d0a016e12181a167b7b2039303037313939323534373430393933207d7d1a110a04656163688201080a065b27c3a9275d1a080a0269745a020a001a0a0a056c656176659201001a380a04646f6e659a012f0a2d1a2b7b7b205b72756e2e666c6f772c20766172732e6e2c2073746570732e656163682e7061737365735d207d7d220d0a0573746172741a046b656570220c0a046b6565701a046561636822100a04656163681204626f64791a026974220b0a0269741a056c65617665220d0a0573746172741a04646f6e65', NULL, NULL, '{}', '\x7b7d', NULL, '{}', 'ada', '', '2027-01-02 13:40:08.405445+00', 'unfinished', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.runs VALUES ('01a2d6a1-0ac0-7000-badd-ce3493c86702', 1, 'cron', 1, NULL, NULL, NULL, '{}', '\x7b7d', NULL, '{}', 'ada', '', '2027-01-02 13:40:08+00', 'unfinished', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO ripresa.signals OVERRIDING SYSTEM VALUE VALUES (1, 1, '01a2d6a1-085a-714f-842c-a53effdf659c', 'go', '\x7b7d', 'b4a10dcef133e8e73709a35337461763', '\x0c30f4ac6b34aaadc41964c617e3e688c51b173afc6ef37793635beb0637bdfe', '2027-01-02 13:40:07.404209+00');
INSERT INTO ripresa.steps VALUES ('01a2d6a1-084a-751a-b990-f994a815c0d9', 1, 1, '\x929d00a57374617274a774726967676572d7ff5895cba06b38fe37d7ff5895cba06b38fe37c2a0a26f6bc0a0c40000009d01a46b656570a3736574d7ff5895cba06b38fe37d7ff5895cba06b38fe37c2a0a26f6b81a56e616d6573a16ea0c4167b226e223a393030373139393235343734303939337d0000');
INSERT INTO ripresa.steps VALUES ('01a2d6a1-0851-7da9-a5cf-095c04e000a8', 1, 1, '\x929d00a57374617274a774726967676572d7ff5a4f33a06b38fe37d7ff5a4f33a06b38fe37c2a0a26f6bc0a0c40000009d01a46b656570a3736574d7ff5a4f33a06b38fe37d7ff5a4f33a06b38fe37c2a0a26f6b81a56e616d6573a16ea0c4167b226e223a393030373139393235343734303939337d0000');
INSERT INTO ripresa.steps VALUES ('01a2d6a1-085a-714f-842c-a53effdf659c', 1, 1, '\x929d00a57374617274a774726967676572d7ff5c4e9d806b38fe37d7ff5c4e9d806b38fe37c2a0a26f6bc0a0c40000009d01a46b656570a3736574d7ff5c4e9d806b38fe37d7ff5c4e9d806b38fe37c2a0a26f6b81a56e616d6573a16ea0c4167b226e223a393030373139393235343734303939337d0000');
INSERT INTO ripresa.steps VALUES ('01a2d6a1-085c-7f37-939a-0730cffa95ca', 1, 1, '\x929d00a57374617274a774726967676572d7ff5cf9c2006b38fe37d7ff5cf9c2006b38fe37c2a0a26f6bc0a0c40000009d01a46b656570a3736574d7ff5cf9c2006b38fe37d7ff5cf9c2006b38fe37c2a0a26f6b81a56e616d6573a16ea0c4167b226e223a393030373139393235343734303939337d0000');
INSERT INTO ripresa.steps VALUES ('01a2d6a1-085e-7364-be11-eb796ba06dc9', 1, 1, '\x929d00a57374617274a774726967676572d7ff5d0a4c606b38fe37d7ff5d0a4c606b38fe37c2a0a26f6bc0a0c40000009d01a46b656570a3736574d7ff5d0a4c606b38fe37d7ff5d0a4c606b38fe37c2a0a26f6b81a56e616d6573a16ea0c4167b226e223a393030373139393235343734303939337d0000');
INSERT INTO ripresa.steps VALUES ('01a2d6a1-0860-7b53-88f7-c312fa940d45', 1, 1, '\x929d00a57374617274a774726967676572d7ff5dd3b6e06b38fe37d7ff5dd3b6e06b38fe37c2a0a26f6bc0a0c40000009d01a46b656570a3736574d7ff5dd3b6e06b38fe37d7ff5dd3b6e06b38fe37c2a0a26f6b81a56e616d6573a16ea0c4167b226e223a393030373139393235343734303939337d0000');
INSERT INTO ripresa.steps VALUES ('01a2d6a1-0866-786e-903b-846081aefb15', 1, 1, '\x929d00a57374617274a774726967676572d7ff5f3644806b38fe37d7ff5f3644806b38fe37c2a0a26f6bc0a0c40000009d01a46b656570a3736574d7ff5f3644806b38fe37d7ff5f3644806b38fe37c2a0a26f6b81a56e616d6573a16ea0c4167b226e223a393030373139393235343734303939337d0000');
INSERT INTO ripresa.votes VALUES ('01a2d6a1-0852-7c8f-860e-4648611c2c39', 0, '01a2d6a1-0869-714f-9162-6b40f5b5e5a0', 1, 'ada', '', true, '\x', NULL, '2027-01-02 13:40:07.401835+00');
INSERT INTO ripresa.waits VALUES ('01a2d6a1-084a-751a-b990-f994a815c0d9', 1, 0, 'waiting', '2027-01-02 13:40:08.371553+00', 1, 1, 0, false, '', 'it', 'delay', NULL, NULL, '\x08011204646f6e651a04656163681a0269741a046b6565701a0573746172742a150a016e121039303037313939323534373430393933321f0a046561636812177b226974656d223a22c3a9222c22696e646578223a307d3804422d0a1f0a04656163681207666f72656163681802220c08b7fce3d90610e8e595b1011001180122065b22c3a9225d4a310a1d0a026974120564656c61791803220c08b7fce3d90610e8e595b101280110011a0c08b8fce3d90610e8e595b1012001', DEFAULT);
INSERT INTO ripresa.waits VALUES ('01a2d6a1-085e-7364-be11-eb796ba06dc9', 1, 1, 'waiting', '2027-01-02 13:40:08.390239+00', 4, 1, 0, false, '', 'it', 'delay', NULL, NULL, '\x08011204646f6e651a04656163681a0269741a046b6565701a0573746172742a150a016e121039303037313939323534373430393933321f0a046561636812177b226974656d223a22c3a9222c22696e646578223a307d3804422d0a1f0a04656163681207666f72656163681802220c08b7fce3d9061098a68aba011001180122065b22c3a9225d4a310a1d0a026974120564656c61791803220c08b7fce3d9061098a68aba01280110011a0c08b8fce3d9061098a68aba012001', DEFAULT);
INSERT INTO ripresa.waits VALUES ('01a2d6a1-085c-7f37-939a-0730cffa95ca', 1, 0, 'waiting', '2027-01-03 13:40:07.391448+00', 5, 2, 0, false, '', 'it', 'subflow', NULL, '01a2d6a1-085e-7364-be11-eb796ba06dc9', '\x08011204646f6e651a04656163681a0269741a046b6565701a0573746172742a150a016e121039303037313939323534373430393933321f0a046561636812177b226974656d223a22c3a9222c22696e646578223a307d3804422d0a1f0a04656163681207666f72656163681802220c08b7fce3d9061080e1f9b9011001180122065b22c3a9225d4a590a450a0269741207737562666c6f771803220c08b7fce3d9061080e1f9b90128013a2430316132643661312d303835652d373336342d626531312d65623739366261303664633910061a0c08b7fce3d9061080e1f9b9012001', DEFAULT);
INSERT INTO ripresa.waits VALUES ('01a2d6a1-0860-7b53-88f7-c312fa940d45', 1, 0, 'waiting', '2027-01-02 13:40:08.396827+00', 6, 2, 0, false, 'POST http://127.0.0.1:44689/a5af49ca5dd54de59bc79ba2e80273ff answered 503', 'it', 'retry', NULL, NULL, '\x08011204646f6e651a04656163681a0269741a046b6565701a0573746172742a150a016e121039303037313939323534373430393933321f0a046561636812177b226974656d223a22c3a9222c22696e646578223a307d3804422d0a1f0a04656163681207666f72656163681802220c08b7fce3d90610b8dbd3bb011001180122065b22c3a9225d4a7d0a1e0a0269741204687474701803220c08b7fce3d90610b8dbd3bb012801300110041a0c08b8fce3d90610f8b29cbd0120012a49504f535420687474703a2f2f3132372e302e302e313a34343638392f613561663439636135646435346465353962633739626132653830323733666620616e73776572656420353033', DEFAULT);
INSERT INTO ripresa.waits VALUES ('01a2d6a1-0866-786e-903b-846081aefb15', 1, 0, 'claimed', '2027-01-02 13:40:37.399762+00', 0, 1, 0, false, '', 'it', 'effect', NULL, NULL, '\x08011204646f6e651a04656163681a0269741a046b6565701a0573746172742a150a016e121039303037313939323534373430393933321f0a046561636812177b226974656d223a22c3a9222c22696e646578223a307d3804422d0a1f0a04656163681207666f72656163681802220c08b7fce3d90610a0a2b6be011001180122065b22c3a9225d4a2c0a1a0a0269741204687474701803220c08b7fce3d90610a0a2b6be0110031a0c08b7fce3d90610a0a2b6be01', DEFAULT);
INSERT INTO ripresa.waits VALUES ('01a2d6a1-0851-7da9-a5cf-095c04e000a8', 1, 0, 'waiting', '2027-01-02 13:40:07.401835+00', 2, 1, 0, false, '', 'it', 'approval', '01a2d6a1-0852-7c8f-860e-4648611c2c39', NULL, '\x08011204646f6e651a04656163681a0269741a046b6565701a0573746172742a150a016e121039303037313939323534373430393933321f0a046561636812177b226974656d223a22c3a9222c22696e646578223a307d3804422d0a1f0a04656163681207666f72656163681802220c08b7fce3d90610e899cfb4011001180122065b22c3a9225d4a5a0a460a0269741208617070726f76616c1803220c08b7fce3d90610e899cfb40128013a2430316132643661312d303835322d376338662d383630652d34363438363131633263333910021a0c08b7f188da0610e899cfb4012001', DEFAULT);
INSERT INTO ripresa.waits VALUES ('01a2d6a1-085a-714f-842c-a53effdf659c', 1, 0, 'waiting', '2027-01-02 13:40:07.404209+00', 3, 1, 0, true, '', 'it', 'signal', NULL, NULL, '\x08011204646f6e651a04656163681a0269741a046b6565701a0573746172742a150a016e121039303037313939323534373430393933321f0a046561636812177b226974656d223a22c3a9222c22696e646578223a307d3804422d0a1f0a04656163681207666f72656163681802220c08b7fce3d90610e0ceceb8011001180122065b22c3a9225d4a320a1e0a02697412067369676e616c1803220c08b7fce3d90610e0ceceb801280110051a0c08b7f188da0610e0ceceb8012001', DEFAULT);
INSERT INTO ripresa.waits VALUES ('01a2d6a1-0c55-771e-85e8-067291658578', 1, 0, 'waiting', '2027-01-02 13:40:08.405445+00', 7, 1, 0, false, '', 'start', 'start', NULL, NULL, '\x08011a05737461727438014a340a200a057374617274120774726967676572220c08b7fce3d90610a09bd9c101280110071a0c08b8fce3d9061088b3aac1012001', DEFAULT);
INSERT INTO ripresa.waits VALUES ('01a2d6a1-0ac0-7000-badd-ce3493c86702', 1, 0, 'waiting', '2027-01-02 13:40:08+00', 8, 1, 0, false, '', 'start', 'start', NULL, NULL, '\x08011a05737461727438014a2e0a200a057374617274120774726967676572220c08b7fce3d90610989f9bc301280110071a0608b8fce3d9062001', DEFAULT);
SELECT pg_catalog.setval('ripresa.audit_id_seq', 11, true);
SELECT pg_catalog.setval('ripresa.epochs', 8, true);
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
