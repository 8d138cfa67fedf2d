// Package curator tests package zkstore against Apache Curator, on a real
// server and a real JVM. Run it with make interop, which fetches the jars.
package curator
