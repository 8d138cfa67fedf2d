-- Takes a named lock for each row of {names}, in order, until {take} is 0 for one.
-- Returns the number of busy names that it met: 0 or 1.
SELECT COUNT(*) FROM (SELECT 1 FROM ({names}) AS names WHERE {take} = 0 LIMIT 1) AS busy
