package profile

import (
	"fmt"
	"sync"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
)

const cureForToken = "in the profile " + Discovery + ", use {{ .EnrollConfig }} in its place, with --template; a known machine needs none"

// checkHoldsNoToken passes over a file that the write leaves as it is, so that an old profile can be mended file by file.
func checkHoldsNoToken(bad *refusal.Fields, old, next *profile) {
	for _, f := range Files {
		if f.Get(next) != f.Get(old) && len(token.HashesIn(f.Get(next))) > 0 {
			bad.Add(f.field, "the file %s holds one of muster's tokens, perhaps in Base64 or a data: URL, and booting machines "+
				"could read it; remove it: %s", f.Name, cureForToken)
		}
	}
}

// CheckMayRead returns why the holder of a boot token may not have a profile's files: a profile that was stored by an earlier
// release may hold a token that works outside the reader's cluster. It takes nil for no profile.
func CheckMayRead(s *ledger.Snapshot, p *profile, reader auth.Caller) error {
	if p == nil || !reader.IsConfined() {
		return nil
	}
	for _, hash := range tokensIn(p) {
		held, err := token.CheckSecret(s, hash)
		if err == nil && !reader.Owns(held.Cluster) {
			return fmt.Errorf("the boot profile %s holds one of muster's tokens, which works outside the boot token's cluster; "+
				"revoke that token and remove it: %s", p.Name, cureForToken)
		}
	}
	return nil
}

// A scan finds the tokens in one version of a profile, once.
type scan struct {
	etag   string
	hashes func() []token.Hash
}

// scans has the latest one for each profile's name. An etag is a digest of the content, so stores can share them.
var scans = struct {
	sync.Mutex
	byName map[string]scan
}{byName: map[string]scan{}}

func tokensIn(p *profile) []token.Hash {
	scans.Lock()
	latest, found := scans.byName[p.Name]
	if !found || latest.etag != p.Etag {
		latest = scan{p.Etag, sync.OnceValue(func() (hashes []token.Hash) {
			for _, f := range Files {
				hashes = append(hashes, token.HashesIn(f.Get(p))...)
			}
			return hashes
		})}
		scans.byName[p.Name] = latest
	}
	scans.Unlock()
	return latest.hashes()
}
