-- name: clock
SELECT now()

-- name: health
-- The time, whether this session can only read, and a right that its user lacks.
SELECT now(), current_setting('transaction_read_only')::boolean AS is_read_only, coalesce(
    -- The rights without which no run can go on. An installation may withhold others.
    (SELECT min(needed || ' on ripresa.' || name) FROM (VALUES
        ('runs', 'SELECT INSERT UPDATE'), ('waits', 'SELECT INSERT UPDATE DELETE'),
        ('steps', 'INSERT'), ('signals', 'SELECT UPDATE'), ('approvals', 'SELECT INSERT'),
        ('ballots', 'INSERT'), ('flows', 'SELECT'), ('tokens', 'SELECT')
    ) AS tables (name, rights), string_to_table(rights, ' ') AS needed
    WHERE NOT has_table_privilege('ripresa.' || name, needed)),
    (SELECT 'USAGE on ripresa.epochs'
        WHERE NOT has_sequence_privilege('ripresa.epochs', 'USAGE, UPDATE'))) AS lacking

-- name: survey
-- What the role, the database and the server have set for a new session.
SELECT current_setting('synchronous_commit') = 'off',
    current_setting('default_transaction_isolation') <> 'read committed' OR EXISTS (
        SELECT FROM pg_settings
        WHERE name IN ('statement_timeout', 'transaction_timeout') AND reset_val <> '0'),
    (SELECT least(nullif(rolconnlimit, -1), nullif(datconnlimit, -1)) FROM pg_roles, pg_database
        WHERE rolname = session_user AND datname = current_database() AND NOT rolsuper)
