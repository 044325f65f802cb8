-- For rotating the key. A row is replaced only if it is still as it was read.

-- name: runs
-- Gives those that are not sealed too, so that a page takes the same short time however few are.
SELECT r.id::text, %(start)s::bytea = substr(
    coalesce((SELECT continuation FROM ripresa.waits WHERE run_id = r.id), r.continuation),
    1, length(%(start)s::bytea)) AS is_sealed,
    ARRAY(SELECT id::text FROM ripresa.commands WHERE run_id = r.id AND key_id IS NOT NULL) AS commands
FROM ripresa.runs r WHERE r.id > %(after)s ORDER BY r.id LIMIT %(count)s

-- name: read_wait
SELECT continuation FROM ripresa.waits WHERE run_id = %(run_id)s

-- name: replace_wait
UPDATE ripresa.waits SET continuation = %(new)s WHERE run_id = %(run_id)s AND continuation = %(old)s

-- name: read_run
SELECT continuation FROM ripresa.runs WHERE id = %(run_id)s

-- name: replace_run
UPDATE ripresa.runs SET continuation = %(new)s WHERE id = %(run_id)s AND continuation = %(old)s

-- name: parts
SELECT number, index FROM ripresa.parts WHERE run_id = %(run_id)s

-- name: read_part
SELECT data FROM ripresa.parts WHERE (run_id, number, index) = (%(run_id)s, %(number)s, %(index)s)

-- name: replace_part
UPDATE ripresa.parts SET data = %(new)s
WHERE (run_id, number, index) = (%(run_id)s, %(number)s, %(index)s) AND data = %(old)s

-- name: read_command
SELECT arguments, answer FROM ripresa.commands WHERE (run_id, id) = (%(run_id)s, %(id)s)

-- name: replace_command
-- Arguments never change, and an answer is written once: one that came since the read is kept.
UPDATE ripresa.commands
SET key_id = %(key_id)s, arguments = %(arguments)s, answer = coalesce(%(answer)s, answer)
WHERE (run_id, id) = (%(run_id)s, %(id)s)
