//go:build !linux

package discover

import "errors"

func readLinks() ([]link, error) {
	return nil, errors.New("only a Linux machine can enrol itself; register this one with muster add")
}
