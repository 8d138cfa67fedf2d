.PHONY: test-mysql test-pgbouncer test-pgx

MYSQLD ?= mysqld
PGBOUNCER ?= pgbouncer

test-mysql: ## Test the SQL store on Oracle's MySQL in place of MariaDB (MYSQLD=path)
	cd test && LOCKGEN_MYSQLD=$(MYSQLD) $(GOTEST) -run '/^mysql$$' ./sql

# The tests left out need session settings, or more than the pooler's four sessions at once.
test-pgbouncer: ## Test the SQL store behind PgBouncer in transaction mode (PGBOUNCER=path)
	cd test && LOCKGEN_PGBOUNCER=$(PGBOUNCER) $(GOTEST) -run '/^postgres$$' \
		-skip 'Awkward|TimeZones|StaySerial|NeverMeet|LatestCommitted|TransactionsShare$$|TransactionsLeave' ./sql

test-pgx: ## Run the whole store suite on pgxstore
	cd test && $(GOTEST) -tags conformance -run PgxConformance ./datalayers
