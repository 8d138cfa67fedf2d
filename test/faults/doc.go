// Package faults holds the fault campaign and the soak, as tests.
//
// A campaign starts a deployment and four copies of the program in worker, and
// breaks processes, servers and connections while they call generated wrappers.
// Package workload is what they do, history is where they write it down, and
// check judges it. docs/maintainers/campaign.md has the commands and the figures.
package faults
