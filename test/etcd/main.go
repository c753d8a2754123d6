// Command etcd is the etcd server, at the version in go.mod, for tests and the demo.
// "etcd snapshot restore" is etcdutl's command of that name.
package main

import (
	"os"

	"go.etcd.io/etcd/etcdutl/v3/etcdutl"
	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() {
	if len(os.Args) < 2 || os.Args[1] != "snapshot" {
		etcdmain.Main(os.Args)
		return
	}
	snapshot := etcdutl.NewSnapshotCommand()
	snapshot.SetArgs(os.Args[2:])
	if snapshot.Execute() != nil { // it prints its own error
		os.Exit(1)
	}
}
