// Package formats holds the formats of messages that other programs write and
// read, one to a subpackage. Each is a plugin that a queue selects with its
// "format" setting.
package formats
