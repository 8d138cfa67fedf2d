-- Statements for PostgreSQL. See common.sql.

-- name: now
(date_part('epoch', statement_timestamp()) * 1000000)::bigint

-- name: describe
SELECT max(version), {now}, '', true, coalesce((
    SELECT nspname::text FROM pg_namespace WHERE nspname <> current_schema()
    AND oid = (SELECT relnamespace FROM pg_class WHERE oid = 'lockgen_schema'::regclass)
), '') FROM lockgen_schema WHERE {tables_exist} AND 'lockgen_tokens'::regclass IS NOT NULL

-- name: use_schema
-- $1 the schema in which this transaction creates tables.
SELECT set_config('search_path', $1, true)

-- name: migration_lock
-- Two CREATE TABLE IF NOT EXISTS at once can collide in the catalogue. The number spells "lockgen".
SELECT pg_advisory_xact_lock(30521770174211438)

-- name: hang_up
SELECT pg_terminate_backend(pg_backend_pid())

-- name: clock
(date_part('epoch', clock_timestamp()) * 1000000)::bigint

-- name: drew_recent_block
nextval('lockgen_tokens') > {clock} - 100000

-- name: next_block
-- A sequence falls back in a move by logical replication, or when a replica that lags is promoted.
-- So one that is 100 ms behind the clock jumps to it. Sessions that would jump take turns and look
-- again, or one could set the sequence back over blocks that were drawn since another's jump.
CASE
    WHEN {drew_recent_block} THEN currval('lockgen_tokens')
    WHEN NOT has_sequence_privilege('lockgen_tokens', 'UPDATE') THEN currval('lockgen_tokens')
    WHEN pg_advisory_xact_lock(30521770174211439) IS NULL THEN NULL
    WHEN {drew_recent_block} THEN currval('lockgen_tokens')
    ELSE setval('lockgen_tokens', {clock})
END

-- name: commit_lazily
-- A positive number. It spares the statement the wait for the disk and for a standby. If a crash undoes
-- a release, the key stays taken until its lease ends. A grant does wait, for all before it too.
length(set_config('synchronous_commit', 'off', true))

-- name: lock_update_and_draw
-- As lock_update, and $10 whether to yield a block of tokens, $11 whether the change must be durable,
-- $12 a channel to notify or nothing, $13 the payload.
{lock_update} RETURNING CASE WHEN $10 THEN {next_block} WHEN $11 THEN 1 ELSE {commit_lazily} END
    + CASE WHEN $12 = '' THEN 0 ELSE length(pg_notify($12, $13)::text) END

-- name: insert_locks
-- Here and in held, a subquery hides each array's length from the planner, which would
-- otherwise plan anew for every call.
INSERT INTO lockgen_locks ({insert_columns})
SELECT id, owner, lock_key, label, $5::bigint, {now}, {now} + $6, 0, $7::bytea, $8::bigint
FROM unnest((SELECT $1::bytea[]), (SELECT $2::text[]), (SELECT $3::bytea[]), (SELECT $4::bytea[]))
    WITH ORDINALITY AS wanted (id, owner, lock_key, label, position)
WHERE {clock} < $9

-- name: block_of_taken
-- One block serves all the keys. It is drawn once every row is in, so no other holder
-- can come between a row and the draw.
(SELECT {next_block} FROM taken HAVING count(*) > 0)

-- name: tokens_of_taken
SELECT owner, {block_of_taken} FROM taken

-- name: lock_insert
WITH taken AS ({insert_locks} ON CONFLICT DO NOTHING RETURNING owner) {tokens_of_taken}

-- name: held
id = ANY((SELECT $1::bytea[])::bytea[]) AND owner = ANY((SELECT $2::text[])::text[]) AND expires_at > {now}

-- name: returning_released
RETURNING owner, {commit_lazily}

-- name: lock_join
-- $1 id, $2 owner, $3 the label for a hand-off in base64 or nothing, $4 the life of a place,
-- $5 the time from which it must do nothing.
-- Queues a writer, if the row has a holder or waiters, and no further readers or keepUntil. Yields the end of the place.
UPDATE lockgen_locks SET revision = revision + 1, others_until = greatest(others_until, {now} + $4),
    others = decode('{"waiters":[' || concat_ws(',', substring(encode(others, 'escape') FROM '[[](.+)[]]'),
        format('{"owner":"%s","until":%s%s}', $2::text, {now} + $4, ',"handOff":"' || nullif($3::text, '') || '"')) || ']}', 'escape')
WHERE id = $1 AND greatest(expires_at, others_until) > {now} AND {clock} < $5
    AND encode(others, 'escape') ~ '^[{]("waiters":[[].*[]])?[}]$'
RETURNING {now} + $4 + 0 * {commit_lazily}

-- name: lock_take_or_select
-- $1 id, $2 owner, $3 label, $4 lease, $5 the end of the owner's place, $6 how others begins if that place is the first.
-- Grants the key to the first waiter if nobody holds it. Returns the row as it was before, and a block of tokens or zero.
WITH taken AS (
    UPDATE lockgen_locks SET revision = revision + 1, owner = $2, label = $3, acquired_at = {now}, expires_at = {now} + $4,
        renewal = 0, others = '{"waiters":['::bytea || {after_first_waiter},
        others_until = CASE {after_first_waiter} WHEN ']}' THEN 0 ELSE others_until END
    WHERE id = $1 AND expires_at <= {now} AND $5 > {now} AND position($6::bytea IN others) = 1
    RETURNING owner
)
SELECT {lock_columns}, coalesce({block_of_taken}, 0) FROM lockgen_locks WHERE id = $1

-- name: after_first_waiter
btrim(substr(others, length($6::bytea) + 1), ',')

-- name: first_waiter
-- Null unless the first waiter asks for a hand-off. Otherwise its owner, the end of its place,
-- its label, and the JSON that follows it.
regexp_match(encode(others, 'escape'), '^[{]"waiters":[[][{]"owner":"([^"]+)","until":([0-9]+),"handOff":"([^"]+)"[}],?(.*)')

-- name: lock_vacate
-- As in common.sql, but it hands each key to a first waiter that asks for that, and notifies
-- it. Such a grant waits for the disk. One block of tokens serves all, as in lock_insert.
WITH leaving AS (
    SELECT id AS row_id, owner AS leaver, {first_waiter} AS waiter
    FROM lockgen_locks WHERE {held} AND others_until > {now} FOR UPDATE
), vacated AS (
    UPDATE lockgen_locks SET revision = revision + 1, expires_at = 0
    FROM leaving WHERE id = row_id AND (waiter[2]::bigint > {now}) IS NOT TRUE
), taken AS (
    UPDATE lockgen_locks SET revision = revision + 1, owner = waiter[1], expires_at = waiter[2]::bigint,
        label = decode(waiter[3], 'base64'), acquired_at = {now}, renewal = 0,
        others = decode('{"waiters":[' || waiter[4], 'escape'),
        others_until = CASE waiter[4] WHEN ']}' THEN 0 ELSE others_until END
    FROM leaving WHERE id = row_id AND waiter[2]::bigint > {now}
    RETURNING lock_key, owner, expires_at
)
SELECT leaver, (
    SELECT CASE count(pg_notify(
        split_part(owner, ':', 1), concat_ws(' ', encode(lock_key, 'hex'), owner, expires_at, {block_of_taken})
    )) WHEN 0 THEN {commit_lazily} ELSE 1 END FROM taken
) FROM leaving

-- name: record_values
$1::bytea, $2::text, $3::text, $4::bytea, $5::bytea, $6::bytea

-- name: as_records
-- Gives names and numbers the columns of a record without a state: its attempt and its time.
SELECT NULL::bytea, name, '', NULL::bytea, NULL::bytea, number, NULL::bytea FROM

-- name: lock_insert_and_swap
-- $1 to $9 as for record_update, then as for lock_insert. Takes keys only if there is no record,
-- and creates the record only if it took them all. If there is a record, it returns that.
WITH taken AS (
    {insert_locks+9} AND NOT EXISTS (SELECT FROM lockgen_records WHERE record_key = $1)
    ON CONFLICT DO NOTHING RETURNING owner
), swapped AS (
    {insert_into_records} SELECT {record_values}, {now}, {now} + $7
    FROM taken HAVING count(*) = cardinality($11::text[]) ON CONFLICT DO NOTHING RETURNING updated_at
)
{as_records} (SELECT 'record', updated_at FROM swapped UNION ALL {tokens_of_taken}) AS numbers (name, number)
UNION ALL {record_select}

-- name: lock_insert_if_no_record
-- As lock_insert, and $10 a record's key for each id. Takes only the keys that have no such record.
-- Returns the records too, but for large ones, which would hold up the connections of the locks.
WITH found AS (
    SELECT record_key, attempt, state, name, fingerprint, updated_at, result FROM lockgen_records
    WHERE record_key = ANY((SELECT $10::bytea[])::bytea[]) AND {record_live}
), taken AS (
    {insert_locks} AND ((SELECT $10::bytea[]))[position] NOT IN (SELECT record_key FROM found)
    ON CONFLICT DO NOTHING RETURNING owner
)
{as_records} ({tokens_of_taken}) AS numbers (name, number)
UNION ALL SELECT * FROM found WHERE coalesce(length(result), 0) <= 16384

-- name: swap_and_lock_release
-- $1 to $9 as for record_update, then as for lock_release. Frees keys only if it replaced the record.
WITH swapped AS ({record_update}), freed AS ({delete_held+9} AND EXISTS (SELECT FROM swapped) {returning_owner})
SELECT 'record', updated_at FROM swapped UNION ALL SELECT * FROM freed

-- name: tx_lock
-- $1 keys, each after a zero byte. Returns one row if the transaction gets its locks, and otherwise none.
SELECT WHERE {tx_locks_taken}

-- name: tx_lock_and_insert_record
-- $1 to $9 as for record_update, then as for tx_lock. Creates a record that does not expire,
-- if the transaction gets its locks. Affects one row or none.
{insert_into_records} SELECT {record_values}, {now}, NULL WHERE {tx_locks_taken+9} ON CONFLICT DO NOTHING

-- name: tx_locks_taken
-- Takes an advisory lock on each key, in order, until one is busy. <try_lock> is the function for the mode.
--
-- The number of a lock is the first 8 bytes of SHA-256(OID, a zero byte, key), with
-- the OID of lockgen_schema in decimal. That keeps the schemas of one database apart.
-- The OID changes with a restore, so it is read here each time. Reading the table
-- also keeps it from being dropped, and so the OID from changing, under a holder.
NOT EXISTS (
    SELECT FROM unnest((SELECT $1::bytea[])) AS key
    WHERE <try_lock>(('x' || left(encode(sha256(
        (SELECT tableoid::text::bytea FROM lockgen_schema LIMIT 1) || key
    ), 'hex'), 16))::bit(64)::bigint) IS NOT TRUE
)
