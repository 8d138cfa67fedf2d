// Package monitoring tries the alerts and the dashboard on a real Prometheus.
package monitoring
