# Redis beyond "make test": other servers, and Java on the same keys.

.PHONY: interop interop-tools interop-redisson test-oldest test-redis test-redis6 test-valkey

interop: interop-redisson ## Test against Java's lock libraries on the same keys

interop-tools:
	@scripts/tools.sh cc redis zookeeper java maven

interop-redisson: test/interop/redisson/target/lib | interop-tools
	cd test && $(GOTEST) -v -tags interop ./interop/redisson

# The jars that a folder's Java program runs on.
%/target/lib: %/pom.xml | interop-tools
	rm -rf $@ $@.tmp
	mvn -B -q -f $< dependency:copy-dependencies -DoutputDirectory=target/lib.tmp
	mv $@.tmp $@

# A replacement leaves the other modules at their versions, so little is compiled anew.
test-oldest: ## Run the quick Redis tests on the oldest go-redis that the runtime allows
	cd test && dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && cp go.mod go.sum "$$dir" && \
	oldest=$$(go -C ../runtime list -m -f '{{.Path}}@{{.Version}}' $(GO_REDIS)) && \
	go mod edit -replace $(GO_REDIS)=$$oldest "$$dir/go.mod" && \
	$(GOTEST) -mod=mod -modfile="$$dir/go.mod" -run '$(OLDEST_TESTS)' -skip '$(OLDEST_SKIP)' ./redis

GO_REDIS = github.com/redis/go-redis/v9
OLDEST_TESTS = Conformance|Records|Lost|Pool|Failover|FreeKey
OLDEST_SKIP = /Burst|Quiet|Outage|Outlast|Silence|Lease|Lists|Starves|Cancels|Races

test-redis: .tools/redis ## Run the Redis tests on conda-forge's Redis; needs micromamba
test-valkey: .tools/valkey ## Run the Redis tests on conda-forge's Valkey; needs micromamba
test-redis test-valkey: test-%:
	.tools/$*/bin/$*-server --version
	cd test && LOCKGEN_REDIS_SERVER=$(CURDIR)/.tools/$*/bin/$*-server $(GOTEST) -p=1 ./redis/...

test-redis6: .tools/redis6 ## Run the Redis tests on Redis 6.2; needs micromamba
	cd test && LOCKGEN_REDIS_SERVER=$(CURDIR)/.tools/redis6/bin/redis-server $(GOTEST) -p=1 ./redis/...

.tools/redis6:
	micromamba create -y -q -p $(CURDIR)/$@ -c conda-forge redis-server=6.2

# Remove the folder to get a newer version.
.tools/redis .tools/valkey: .tools/%:
	micromamba create -y -q -p $(CURDIR)/$@ -c conda-forge $*-server
