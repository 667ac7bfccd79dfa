// Package strategies holds the listeners that come with slmq. The comment of each
// gives the name under which a configuration file sets it.
package strategies
