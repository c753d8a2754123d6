package profile

import (
	"fmt"
	"sync"

	"github.com/tidwall/btree"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
)

const tokenAdvice = "in the profile " + Discovery + ", use {{ .EnrollConfig }} in its place, with --template; a known machine needs none"

// checkHoldsNoToken passes over a file that the write leaves as it is, so that an old profile can be mended file by file.
func checkHoldsNoToken(bad *refusal.Fields, old, next *profile) {
	for _, f := range Files {
		if f.Get(next) != f.Get(old) && len(token.HashesIn(f.Get(next))) > 0 {
			bad.Add(f.field, "the file %s holds one of muster's tokens, perhaps in Base64 or a data: URL, and booting machines "+
				"could read it; remove it: %s", f.Name, tokenAdvice)
		}
	}
}

// CheckMayRead returns why the holder of a boot token may not have a profile's files: a profile that was stored by an earlier
// release may hold a token that works outside the reader's cluster. p is one of the snapshot's profiles, or nil.
func CheckMayRead(s *ledger.Snapshot, p *profile, reader auth.Caller) error {
	if p == nil || !reader.IsConfined() {
		return nil
	}
	for _, hash := range tokensIn(s, p.Name) {
		held, err := token.CheckSecret(s, hash)
		if err == nil && !reader.Owns(held.Cluster) {
			return fmt.Errorf("the boot profile %s holds one of muster's tokens, which works outside the boot token's cluster; "+
				"revoke that token and remove it: %s", p.Name, tokenAdvice)
		}
	}
	return nil
}

// tokensIn returns the tokens in a stored profile's files. It searches them only once between two writes of profiles.
func tokensIn(s *ledger.Snapshot, name string) []token.Hash {
	searches := ledger.Derive(s, rows.Map, func(all *btree.Map[string, *profile]) map[string]func() []token.Hash {
		searches := map[string]func() []token.Hash{}
		for name, p := range all.Scan {
			searches[name] = sync.OnceValue(func() (hashes []token.Hash) {
				for _, f := range Files {
					hashes = append(hashes, token.HashesIn(f.Get(p))...)
				}
				return hashes
			})
		}
		return searches
	})
	return searches[name]()
}
