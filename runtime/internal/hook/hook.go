// Package hook carries package lock's private functions to package core. Core
// imports lock for its types, so lock cannot import core to set them there.
package hook

// Lock is set when package lock is initialised. Package core gives it its type.
var Lock any
