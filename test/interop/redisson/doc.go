// Package redisson tests package redisstore against Redisson, on real servers
// and a real JVM. Run it with make interop, which fetches the jars.
package redisson
