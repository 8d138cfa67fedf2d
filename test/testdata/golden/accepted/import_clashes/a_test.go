package template

// A name in a test file clashes with an import as well.
var rand = 4
