// Package project holds the tests of the repository as a whole: its import
// graph, its docs, and how it installs.
package project
