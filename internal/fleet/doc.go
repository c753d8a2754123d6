// Package fleet has no code of its own. The packages below it hold the daemon's rules, one for each
// noun, and the tests here check those rules together, on a real store.
package fleet
