package reload

import (
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheLastGoodValueStaysWhileTheFileIsBroken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file, warnings := "1", 0
		value, err := New(time.Second, func(int) (int, error) { return strconv.Atoi(file) }, func(error) { warnings++ })
		if err != nil {
			t.Fatal(err)
		}
		for _, step := range []struct {
			promise, file  string
			after          time.Duration
			want, warnings int
			broken         bool
		}{
			{"a fresh value is not read again", "2", time.Second - 1, 1, 0, false},
			{"an old value is", "2", 1, 2, 0, false},
			{"a broken file is reported", "x", time.Second, 2, 1, true},
			{"and reported only once", "x", time.Second, 2, 1, true},
			{"another error is reported too", "y", time.Second, 2, 2, true},
			{"a mended file is used", "3", time.Second, 3, 2, false},
			{"an error that comes back is reported again", "y", time.Second, 3, 3, true},
		} {
			file = step.file
			time.Sleep(step.after) // on synctest's clock
			got, err := value.Get()
			if got != step.want || (err != nil) != step.broken || warnings != step.warnings {
				t.Errorf("%s: got %d (%v) after %d warnings", step.promise, got, err, warnings)
			}
		}
	})
}

func TestTheFirstReadMustSucceed(t *testing.T) {
	broken := errors.New("broken")
	_, err := New(0, func(int) (int, error) { return 0, broken }, func(error) { t.Error("it also warned") })
	if !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}
