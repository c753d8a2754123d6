package nodekeys

import "testing"

// Whatever a Node carries, it is ours only if it is exactly what we would have written.
func FuzzProviderID(f *testing.F) {
	for _, seed := range []string{"muster://i-1", "muster://", "muster:///x", "MUSTER://x", "k3s://muster://x", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, providerID string) {
		if id, ours := ParseProviderID(providerID); ours != (ProviderID(id) == providerID) {
			t.Errorf("%q gave %q, %v", providerID, id, ours)
		}
	})
}
