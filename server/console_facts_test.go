package server

import "testing"

func TestTheConsoleShowsFactsAsText(t *testing.T) {
	d, b, cookie := withRunningMachine(t)
	d.expectOK(`POST /v1/instances:enroll {'name':'new','hardware':{'serial':'CZ123456','facts':{'cpuCores':32,'memoryBytes':274877906944,
		'disks':[{'name':'sda','sizeBytes':480000000000,'model':'<b>SSD'}],'nics':[{'name':'eno1','link':'up'},{'name':'eno2'}]}}}`)
	b.expect("GET /ui/machines?state=pending", 200, "32 cores, 256 GiB, 1 disk, 1 of 2 links up", cookie)
	b.expect("GET /ui/machines/new", 200, "/dev/sda (480 GB, &lt;b&gt;SSD)", cookie)
}
