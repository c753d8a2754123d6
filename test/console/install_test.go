package console

import "testing"

func TestARackShowsItsInstallationsAndAFailedOneIsRepeated(t *testing.T) {
	b := newBrowser(t)
	b.fillAnd(func() { must(b, b.fleet.Reinstall(b.Context(), b.bootAddress)) })
	b.signIn()
	b.open("/ui/")
	b.see("2 machines whose installation has failed", "1 machine whose installation is stuck", "3 machines being installed")
	b.open("/ui/racks?zone=fra-a")
	b.see("Install wanted", "Installing", "Install stuck", "Install failed")
	b.checkLayout("installing-racks", 1280)

	b.open("/ui/machines?install=failed")
	b.press("a03-n25")
	b.see("never fetched its user-data", "served")
	b.check("failed-installation")
	b.press("Reinstall")
	b.see("erases its disk")
	b.press("Reinstall a03-n25")
	b.see("Done")
	b.open("/ui/machines?install=failed")
	b.see("1 machine", "a03-n26")
}
