// Package constrained has all its directives under one build constraint.
package constrained
