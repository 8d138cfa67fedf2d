// Package adoption tests lockgen as a stranger gets it: installed into a module
// of their own, by the README's commands.
package adoption
