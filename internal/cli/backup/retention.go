package backup

import (
	"io/fs"
	"slices"
	"time"
)

const (
	// nameLayout names the backups in a directory, so that they sort by time. No other file is ever removed.
	nameLayout = "muster-20060102T150405Z.backup"
	keepNewest = 24
)

// backupsToRemove returns the backups that a directory no longer needs, now that it has the added one. files is in order of name.
//
// It counts backups and the days that have one, and never looks at their age. So neither a long outage nor a wrong
// clock empties the directory. Those with a later time than the added one are left alone, and take nobody's place.
func backupsToRemove(files []fs.DirEntry, added string, keepDays uint) (names []string) {
	count, days, nextSize := 0, map[string]bool{}, int64(0)
	for _, file := range slices.Backward(files) {
		at, nameErr := time.Parse(nameLayout, file.Name())
		info, err := file.Info()
		if nameErr != nil || err != nil || file.Name() > added || !info.Mode().IsRegular() {
			continue
		}
		day := at.Format(time.DateOnly)
		isLastOfKeptDay := !days[day] && uint(len(days)) < keepDays
		isLastBeforeLoss := nextSize < info.Size()/2 // a daemon that has lost its data goes on giving sound backups
		count, days[day], nextSize = count+1, true, info.Size()
		if count > keepNewest && !isLastOfKeptDay && !isLastBeforeLoss {
			names = append(names, file.Name())
		}
	}
	return names
}
