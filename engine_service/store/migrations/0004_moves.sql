-- The version that a run was started on, once it has been moved. `version` is the one that it is on.
ALTER TABLE ripresa.runs ADD COLUMN first_version integer;
