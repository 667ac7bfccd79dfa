// Package strategies holds the listeners that come with slmq. Each has the name
// under which a configuration file sets it.
package strategies
