// Package test is the root of the module that tests lockgen on real servers, and
// with current versions of its libraries.
package test

// The runtime's own tests run from this module too. These imports keep the
// requirements that only those tests have.
import (
	_ "go.opentelemetry.io/otel/sdk/trace/tracetest" // for lockotel
)
