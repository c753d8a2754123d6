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
	earlier, err := fs.ReadDir(dir, ".")
	if err != nil {
		t.Fatal(err)
	}
	dir[nameAt(hour)] = new(fstest.MapFile)
	for _, name := range surplus(earlier, nameAt(hour), 5) {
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
	earlier, _ := fs.ReadDir(dir, ".")
	if got := surplus(earlier, nameAt(241), 5); !slices.Equal(got, []string{nameAt(240 - 23)}) {
		t.Errorf("%q are removed", got)
	}
}
