// Package tests is the root of a module for the tests that need a large library: a browser's driver, an emulator of
// S3, the SDK of OpenTelemetry. Whatever the main module's tests import is in the module graph of every application.
package tests
