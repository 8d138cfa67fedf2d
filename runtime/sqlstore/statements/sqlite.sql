-- Statements for SQLite. See common.sql.

-- name: now
CAST((julianday() - 2440587.5) * 864e8 AS INTEGER)

-- name: describe
SELECT max(version), {now}, (SELECT file FROM pragma_database_list WHERE name = 'main'), true, '' FROM lockgen_schema
WHERE {tables_exist}

-- name: locate
-- Returns a number, a name and a path for each database. Unlike a SELECT it takes no lock.
PRAGMA database_list

-- name: last_block
-- Following the clock keeps tokens rising if the file is restored from a backup.
max(seq, {now} / 32)

-- name: lock_insert
-- A row's number is its block of tokens, which is drawn under the file's write lock.
INSERT OR IGNORE INTO lockgen_locks (block, {insert_columns})
SELECT (SELECT {last_block} FROM sqlite_sequence WHERE name = 'lockgen_locks') + row_number() OVER (), *,
    $5, {now}, {now} + $6, 0, $7, $8
FROM (VALUES <<($1, $2, $3, $4)>>) WHERE {now} < $9 RETURNING owner, block * 32

-- name: draw
-- Yields a block of tokens.
UPDATE sqlite_sequence SET seq = {last_block} + 1 WHERE name = 'lockgen_locks' RETURNING seq * 32

-- name: skip_locked
-- SQLite has no locks on rows.
