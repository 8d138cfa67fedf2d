-- Takes an advisory lock on each of {keys}, in order, until one is busy. Returns
-- one row if the transaction has them all, and otherwise none.
--
-- The number of a lock is the first 8 bytes of SHA-256(OID, a zero byte, key), with
-- the OID of lockgen_schema in decimal. That keeps the schemas of one database apart.
-- The OID changes with a restore, so it is read here each time. Reading the table
-- also keeps it from being dropped, and so the OID from changing, under a holder.
SELECT WHERE NOT EXISTS (
    SELECT FROM unnest(ARRAY[{keys}]) AS key
    WHERE {try_lock}(('x' || left(encode(sha256(
        (SELECT tableoid::text::bytea FROM {table} LIMIT 1) || decode('00' || key, 'hex')
    ), 'hex'), 16))::bit(64)::bigint) IS NOT TRUE
)
