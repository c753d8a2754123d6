// Package bounded keeps a wrong or endless input from using up the memory.
package bounded

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// A Limit is the size of the largest input of some kind.
type Limit struct {
	// Bytes is a whole number of MiB.
	Bytes int64
	// Advice tells the user what to do about a larger input.
	Advice string
}

// Settings is the limit for a file of settings, certificates or secrets.
var Settings = Limit{Bytes: 1 << 20, Advice: "check that it is the right file"}

// Check refuses a size that is over the limit.
func (l Limit) Check(size int64) error {
	switch {
	case size <= l.Bytes:
		return nil
	case l.Bytes%(1<<30) == 0:
		return fmt.Errorf("it is over the limit of %d GiB; %s", l.Bytes>>30, l.Advice)
	default:
		return fmt.Errorf("it is over the limit of %d MiB; %s", l.Bytes>>20, l.Advice)
	}
}

// ReadFile is os.ReadFile within the limit. Its errors name the file.
func (l Limit) ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := l.ReadAll(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}

// ReadAll is io.ReadAll within the limit. It refuses a regular file by its size, without reading it.
func (l Limit) ReadAll(r io.Reader) ([]byte, error) { return l.ReadRest(nil, r) }

// ReadRest is ReadAll for a caller that has read the start already. The result includes the start.
func (l Limit) ReadRest(start []byte, r io.Reader) ([]byte, error) {
	size := sizeOf(r)
	if err := l.Check(size); err != nil {
		return nil, err
	}

	// The pieces are joined only at the end, so that a refusal takes no more memory than the limit.
	const pieceBytes = 64 << 10
	r = io.MultiReader(bytes.NewReader(start), r)
	var pieces [][]byte
	for total, room := int64(0), size+pieceBytes; ; room = pieceBytes {
		// io.ReadFull would not do. It ends with the same error as an HTTP answer that was cut off.
		piece := bytes.NewBuffer(make([]byte, 0, room))
		n, err := piece.ReadFrom(io.LimitReader(r, room-bytes.MinRead)) // with less room to spare, the buffer would grow
		pieces = append(pieces, piece.Bytes())
		total += n
		switch {
		case total > l.Bytes:
			return nil, l.Check(total)
		case err != nil:
			return nil, err
		case n == room-bytes.MinRead: // there may be more
		case len(pieces) == 1:
			return pieces[0], nil
		default:
			return bytes.Join(pieces, nil), nil
		}
	}
}

// sizeOf returns the size of a regular file, or else 0.
func sizeOf(r io.Reader) int64 {
	file, ok := r.(*os.File)
	if !ok {
		return 0
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return 0
	}
	return info.Size()
}
