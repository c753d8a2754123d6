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

// surplus returns the backups that a directory no longer needs, now that it has a new one. files is its earlier content,
// in order of name.
//
// It counts backups and the days that have one, and never looks at their age. So neither a long outage nor a wrong
// clock empties the directory.
func surplus(files []fs.DirEntry, added string, keepDays uint) (names []string) {
	addedAt, _ := time.Parse(nameLayout, added) // the caller has made the name
	count, days := 1, map[string]bool{addedAt.Format(time.DateOnly): true}
	for _, file := range slices.Backward(files) {
		at, err := time.Parse(nameLayout, file.Name())
		if err != nil || file.Name() == added || !file.Type().IsRegular() {
			continue
		}
		day := at.Format(time.DateOnly)
		isLastOfKeptDay := !days[day] && uint(len(days)) < keepDays
		days[day] = true
		count++
		if count > keepNewest && !isLastOfKeptDay {
			names = append(names, file.Name())
		}
	}
	return names
}
