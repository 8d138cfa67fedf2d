// Package hook carries package lock's private functions to package core. Core
// imports lock for its types, so lock cannot hand them to core directly.
package hook

// Lock is set when package lock is initialised. Package core gives it its type.
var Lock any
