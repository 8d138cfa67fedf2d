// Package deployments tests package redisstore on Redis as people run it: with
// replicas, Sentinel, a cluster, ACLs and TLS, through failovers and restarts.
package deployments
