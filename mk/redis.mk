# Redis beyond "make test": other servers, and Java on the same keys.

.PHONY: interop interop-tools interop-redisson test-redis test-valkey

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

test-redis: .tools/redis ## Run the Redis tests on conda-forge's Redis; needs micromamba
test-valkey: .tools/valkey ## Run the Redis tests on conda-forge's Valkey; needs micromamba
test-redis test-valkey: test-%:
	.tools/$*/bin/$*-server --version
	cd test && LOCKGEN_REDIS_SERVER=$(CURDIR)/.tools/$*/bin/$*-server $(GOTEST) -p=1 ./redis/...

# Remove the folder to get a newer version.
.tools/redis .tools/valkey: .tools/%:
	micromamba create -y -q -p $(CURDIR)/$@ -c conda-forge $*-server
