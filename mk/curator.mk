# Go against Apache Curator on one ZooKeeper path. The rule for the jars is in redis.mk.

.PHONY: interop interop-curator
interop: interop-curator

interop-curator: test/interop/curator/target/lib | interop-tools
	cd test && $(GOTEST) -v -tags interop ./interop/curator
