-- Statements for MySQL and MariaDB. See common.sql. For want of RETURNING, a
-- statement yields the last number that it passed to LAST_INSERT_ID.

-- name: now
-- UNIX_TIMESTAMP(NOW()) would pass through the session's time zone, where an hour can occur twice.
TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))

-- name: describe
SELECT MAX(version), {now}, DATABASE(), @@autocommit, '' FROM lockgen_schema WHERE {tables_exist}

-- name: skip_locked
-- Only MySQL from 8.0.1 reads the first comment, and only MariaDB from 10.6 the second.
/*!80001 FOR UPDATE SKIP LOCKED */ /*M!100600 FOR UPDATE SKIP LOCKED */

-- name: counter
-- The counting row for the id $1. It never expires.
(LEFT($1, 1), '', '', '', 0, 0, 9223372036854775807, 0, '', 0, LAST_INSERT_ID({now}))

-- name: next_block
-- Following the clock keeps tokens rising if somebody empties the table.
LAST_INSERT_ID(GREATEST(token + 32, {now}))

-- name: lock_insert
-- For a single key it yields the block of tokens. After its time the rows arrive expired.
-- The counting row stays locked until the commit, so no other holder can come between
-- the draw and the insert, as one could with AUTO_INCREMENT.
INSERT INTO lockgen_locks ({insert_columns}, token)
VALUES <<{counter}, ($1, $2, $3, $4, $5, {now}, IF({now} < $9, {now} + $6, LAST_INSERT_ID(0)), 0, $7, $8, 0)>>
ON DUPLICATE KEY UPDATE token = IF(LENGTH(id) = 1, {next_block}, LAST_INSERT_ID(0))

-- name: lock_inserted
-- $1 ids, $2 their owners. Returns what lock_insert cannot for several keys. While a key is held,
-- its counter is above every earlier holder's tokens, and the next holder draws a later block.
SELECT owner, (SELECT c.token FROM lockgen_locks c WHERE c.id = LEFT(l.id, 1)) FROM lockgen_locks l WHERE {held}

-- name: draw
-- $1 id. Yields a block of tokens.
INSERT INTO lockgen_locks ({insert_columns}, token) VALUES {counter} ON DUPLICATE KEY UPDATE token = {next_block}

-- name: returning_owner

-- name: lock_renew_match
-- Returns the owners whose rows lock_renew would change. The next two are alike.
SELECT owner, 1 FROM lockgen_locks WHERE {held} AND renewal < $4

-- name: lock_vacate_match
SELECT owner, 1 FROM lockgen_locks WHERE {held} AND others_until > {now}

-- name: lock_release_match
SELECT owner, 1 FROM lockgen_locks WHERE {held} AND others_until = 0

-- name: record_select_in_tx
-- A locking read sees the latest commit, whatever the transaction's snapshot.
{record_select} FOR UPDATE

-- name: record_insert
{insert_into_records} VALUES ($1, $2, $3, $4, $5, $6, LAST_INSERT_ID({now}), {now} + $7)
ON DUPLICATE KEY UPDATE updated_at = updated_at + LAST_INSERT_ID(0)

-- name: record_update
UPDATE lockgen_records
SET attempt = $2, state = $3, name = $4, fingerprint = $5, result = $6,
    updated_at = LAST_INSERT_ID({now}), expires_at = {now} + $7
WHERE record_key = $1 AND attempt = $8 AND state = $9 AND {record_live}

-- name: tx_lock
-- Takes a named lock for each row of <names>, in order, until <take> is 0 for one.
-- Returns whether it met such a busy name, and whether the server may be a replica.
-- The inner LIMIT keeps MySQL from copying the condition into each row of the union.
SELECT COUNT(*), @@read_only OR @@innodb_read_only
FROM (SELECT 1 FROM (<names> LIMIT 1000000) AS names WHERE <take> = 0 LIMIT 1) AS busy
