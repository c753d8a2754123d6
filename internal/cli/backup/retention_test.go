package backup

import (
	"io/fs"
	"slices"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
)

var start = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)

func nameAt(hour int) string { return start.Add(time.Duration(hour) * time.Hour).Format(nameLayout) }

// backUp does to a directory what muster backup --keep-days 5 does at that hour.
func backUp(t *testing.T, dir fstest.MapFS, hour int) {
	dir[nameAt(hour)] = &fstest.MapFile{Data: make([]byte, 100)}
	files, err := fs.ReadDir(dir, ".")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range backupsToRemove(files, nameAt(hour), 5) {
		delete(dir, name)
	}
}

// afterTenDays has had a backup at the hours 0 to 240.
func afterTenDays(t *testing.T) fstest.MapFS {
	dir := fstest.MapFS{}
	for hour := range 241 {
		backUp(t, dir, hour)
	}
	return dir
}

func TestTheNewestBackupsStayAndOneForEachDay(t *testing.T) {
	want := []string{nameAt(7*24 - 1), nameAt(8*24 - 1), nameAt(9*24 - 1)}
	for hour := 240 - 23; hour <= 240; hour++ {
		want = append(want, nameAt(hour))
	}
	got, _ := fs.Glob(afterTenDays(t), "*")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNeitherAnOutageNorAWrongClockEmptiesTheDirectory(t *testing.T) {
	for _, hour := range []int{10_000, -10_000, 240} {
		dir := afterTenDays(t)
		backUp(t, dir, hour)
		if len(dir) < 26 || dir[nameAt(hour)] == nil || dir[nameAt(240)] == nil {
			t.Errorf("a backup at the hour %d has left %d", hour, len(dir))
		}
	}
}

func TestOtherFilesStay(t *testing.T) {
	dir := afterTenDays(t)
	others := []string{"before-upgrade.backup", "muster-1.backup", nameAt(1) + ".gpg", nameAt(2) + "/in-a-directory"}
	for _, name := range others {
		dir[name] = new(fstest.MapFile)
	}
	backUp(t, dir, 241)
	if gone := slices.DeleteFunc(others, func(name string) bool { return dir[name] != nil }); len(gone) > 0 {
		t.Errorf("%q are removed", gone)
	}
}

func TestBackupsFromAClockThatWasAheadTakeNobodysPlace(t *testing.T) {
	dir := fstest.MapFS{}
	for day := range 30 {
		backUp(t, dir, 10_000+24*day)
	}
	for hour := range 241 {
		backUp(t, dir, hour)
	}
	for name := range afterTenDays(t) {
		if dir[name] == nil {
			t.Errorf("%s is removed", name)
		}
	}
}

func TestTheLastBackupBeforeALossOfDataStays(t *testing.T) {
	dir := fstest.MapFS{nameAt(9): {Data: make([]byte, 1000)}, nameAt(10): {Data: make([]byte, 1000)}}
	for hour := 11; hour <= 240; hour++ {
		backUp(t, dir, hour)
	}
	if dir[nameAt(10)] == nil || len(dir) != len(afterTenDays(t))+1 {
		t.Errorf("%d are left, and the last large one is %v", len(dir), dir[nameAt(10)])
	}
}
