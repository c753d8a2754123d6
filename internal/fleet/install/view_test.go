package install_test

import (
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/profile"
)

func TestOnlyALongWaitForAJoinTokenIsAProblem(t *testing.T) {
	r := newRack(t)
	r.putProfile(profile.Default, `'template':true,'ipxe':'#!ipxe\ninstall','userData':'join with {{.Join.Token}}'`)
	r.gets("n1", "ipxe", install.Soon, "join token")
	r.is("n1", install.Wanted, "")
	r.Later += time.Minute
	r.gets("n1", "ipxe", install.Soon, "join token")
	r.is("n1", install.Wanted, "join token")
}
