// Package servicekeys has the names that muster reads from Services and writes to them.
package servicekeys

const (
	// Pool is the annotation that asks for an address from one pool.
	Pool = "muster.internal/address-pool"
	// Addresses is the annotation that asks for particular addresses, with commas between them.
	Addresses = "muster.internal/addresses"
	// Condition is the type of the one condition that the shim writes.
	Condition = "muster.internal/AddressAssigned"
)
