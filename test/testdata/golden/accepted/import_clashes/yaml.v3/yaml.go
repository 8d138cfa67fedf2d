// Package yaml has a name that its path does not end in.
package yaml

type Node struct{ Name string }
