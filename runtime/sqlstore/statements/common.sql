-- Statements for every database. A dialect's own file adds to them and replaces
-- those of the same name. {name} stands for the section of that name, and {name+9}
-- for the same with $1 turned into $10, and so on. A statement that "yields" a
-- number yields none, or zero, if it changed nothing.

-- name: describe
-- Each dialect's returns the schema version, the time, the database or file, whether a statement
-- commits by itself, and the tables' schema if that is not the first of the search_path.

-- name: time
SELECT {now}

-- name: lock_columns
lock_key, revision, owner, label, acquired_at, expires_at, renewal, others, others_until, {now}

-- name: lock_select
-- $1 id. Returns the row, if any, and the time.
SELECT {lock_columns} FROM lockgen_locks WHERE id = $1

-- name: lock_page
-- $1 the id to start after, $2 the most rows to return.
SELECT {lock_columns} FROM lockgen_locks WHERE id > $1 AND owner <> '' ORDER BY id LIMIT $2

-- name: lock_update
-- $1 id, $2 the revision that was read, $3 to $9 the new columns. Affects one row or none.
UPDATE lockgen_locks
SET revision = revision + 1, owner = $3, label = $4, acquired_at = $5, expires_at = $6, renewal = $7,
    others = $8, others_until = $9
WHERE id = $1 AND revision = $2

-- name: lock_delete
-- $1 id, $2 the revision that was read. Affects one row or none.
DELETE FROM lockgen_locks WHERE id = $1 AND revision = $2

-- name: insert_columns
-- The columns of lock_insert: $1 ids, $2 owners, $3 keys, $4 labels, $5 revision, $6 lease, $7 others,
-- $8 others_until, $9 the time from which the statement must take no key. That statement
-- returns the owner of each new row, and a block of tokens.
id, owner, lock_key, label, revision, acquired_at, expires_at, renewal, others, others_until

-- name: held
-- $1 ids, $2 their owners.
id IN (<<$1>>) AND owner IN (<<$2>>) AND expires_at > {now}

-- name: returning_owner
RETURNING owner, 1

-- name: delete_held
DELETE FROM lockgen_locks WHERE {held} AND others_until = 0

-- name: lock_release
-- $1 ids, $2 their owners. Frees the keys that those still hold and nobody else wants.
{delete_held} {returning_released}

-- name: lock_vacate
-- As lock_release, for writers whose keys others wait for.
UPDATE lockgen_locks SET revision = revision + 1, expires_at = 0
WHERE {held} AND others_until > {now} {returning_released}

-- name: returning_released
{returning_owner}

-- name: lock_renew
-- $1 ids, $2 their owners, $3 lease, $4 the renewal's number, which keeps a delayed
-- renewal from undoing a later one.
UPDATE lockgen_locks SET revision = revision + 1, expires_at = {now} + $3, renewal = $4
WHERE {held} AND renewal < $4 {returning_owner}

-- name: lock_dead
-- $1 the most ids to return.
SELECT id FROM lockgen_locks WHERE expires_at <= {now} AND others_until <= {now} LIMIT $1

-- name: lock_prune
-- $1 ids.
DELETE FROM lockgen_locks WHERE id IN (<<$1>>) AND expires_at <= {now} AND others_until <= {now}

-- name: record_live
(expires_at IS NULL OR expires_at > {now})

-- name: record_select
-- $1 key. Returns the record, unless it has expired.
SELECT record_key, attempt, state, name, fingerprint, updated_at, result FROM lockgen_records
WHERE record_key = $1 AND {record_live}

-- name: record_select_in_tx
{record_select}

-- name: record_page
-- $1 the key to start after, $2 the most rows to return.
SELECT record_key, attempt, state, name, fingerprint, updated_at, NULL FROM lockgen_records
WHERE record_key > $1 AND {record_live} ORDER BY record_key LIMIT $2

-- name: insert_into_records
INSERT INTO lockgen_records (record_key, attempt, state, name, fingerprint, result, updated_at, expires_at)

-- name: record_insert
-- $1 key, $2 attempt, $3 state, $4 name, $5 fingerprint, $6 result, $7 keep or NULL. Yields the time.
{insert_into_records} VALUES ($1, $2, $3, $4, $5, $6, {now}, {now} + $7)
ON CONFLICT DO NOTHING RETURNING updated_at

-- name: record_update
-- $1 to $7 as for record_insert, $8 and $9 the attempt and state to replace. Yields the time.
UPDATE lockgen_records
SET attempt = $2, state = $3, name = $4, fingerprint = $5, result = $6, updated_at = {now}, expires_at = {now} + $7
WHERE record_key = $1 AND attempt = $8 AND state = $9 AND {record_live} RETURNING updated_at

-- name: record_delete
-- As record_update. Affects one row or none.
DELETE FROM lockgen_records WHERE record_key = $1 AND attempt = $8 AND state = $9

-- name: record_dead
-- $1 the most keys to return. It passes over rows that a transaction is replacing.
SELECT record_key FROM lockgen_records WHERE expires_at <= {now} LIMIT $1 {skip_locked}

-- name: skip_locked
FOR UPDATE SKIP LOCKED

-- name: record_prune
-- $1 keys.
DELETE FROM lockgen_records WHERE record_key IN (<<$1>>) AND expires_at <= {now}

-- name: tables_exist
NOT EXISTS (SELECT 1 FROM lockgen_locks, lockgen_records WHERE 1 = 0)

-- name: check_writable
-- Changes nothing, and fails on a replica, where a transaction's locks would exclude nobody.
DELETE FROM lockgen_records WHERE 1 = 0
