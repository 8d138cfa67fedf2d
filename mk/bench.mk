.PHONY: bench bench-etcd

# Redisson runs too where Java and Maven are installed.
REDISSON_JARS := $(if $(and $(shell command -v java),$(shell command -v mvn)),bench/redisson/target/lib)

BENCH ?= Peers|Features|Held|Waiters|Cluster|Stores|Postgres|Transactions|Permits|Tickets|Middleware

# Such as -rounds 3 -for 500ms, for a shorter run.
BENCHFLAGS ?=

bench: $(REDISSON_JARS) ## Measure lockgen beside other locks, and redraw the chart; BENCH=Peers/A picks a part
	@scripts/tools.sh redis postgres mariadb zookeeper
	cd bench && go test -run '^$$' -bench 'Wrapper|Replay'
	cd bench && go test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 1h $(BENCHFLAGS) $(if $(filter file,$(origin BENCH)),-chart ../docs/images/performance.svg)
	$(if $(filter file,$(origin BENCH)),$(MAKE) bench-etcd)

bench-etcd: ## Measure etcdstore beside etcd's own concurrency.Mutex
	@scripts/tools.sh etcd
	cd test && go test ./etcd -run '^$$' -bench FreeKey -benchtime 2000x
	cd test && go test ./etcd -run '^$$' -bench HotKey -benchtime 3x
