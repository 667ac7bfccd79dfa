// Package warm holds one job three times, as a warm process in Python, Node and PHP, and a test that runs each.
package warm
