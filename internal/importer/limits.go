package importer

import (
	"errors"

	"go.yaml.in/yaml/v3"

	"github.com/muster-ccm/muster/internal/text/bounded"
)

// FileLimit is the size of the largest file.
var FileLimit = bounded.Limit{Bytes: 128 << 20, Advice: "split it"}

// A small file can need much memory: each comma is a cell, and a workbook is compressed. So each format also counts what
// it makes, and stops at these limits.
const (
	maxMachines = 200_000 // as many as the daemon takes in one import
	maxColumns  = 16_384  // as in Excel
	maxCells    = 25_000_000
	// maxLines leaves room for the blank rows of a whole spreadsheet, and for notes that span lines.
	maxLines = 4_000_000
	// maxExpandedBytes is for text that is stored once and used often: YAML's aliases, and a workbook's strings.
	maxExpandedBytes  = 256 << 20
	maxUnzippedBytes  = 1 << 30
	maxUnzippedUpload = 32 << 20
)

var (
	errTooManyMachines    = errors.New("it is over the limit of 200,000 machines; split it")
	errTooManyColumns     = errors.New("it is over the limit of 16,384 columns; check its separators and quotes")
	errTooManyCells       = errors.New("it is over the limit of 25,000,000 cells; remove the columns that muster does not read")
	errTooManyLines       = errors.New("it is over the limit of 4,000,000 lines for a table; remove its blank rows, or split it")
	errTooManyRows        = errors.New("it is over the limit of 1,048,576 rows; remove its blank rows, or split it")
	errExpandsTooFar      = errors.New("its text is over the limit of 256 MiB once every repetition is written out; split it")
	errUploadUnzipsTooFar = errors.New("it is over the limit of 32 MiB once unzipped; use muster import")
	errUnzipsTooFar       = errors.New("it is over the limit of 1 GiB once unzipped; save the sheet of machines as CSV")
)

// isOverLimit reports whether JSON or YAML was refused for its size, and not for its syntax.
func isOverLimit(err error) bool {
	return errors.Is(err, errTooManyMachines) || errors.Is(err, bounded.ErrTooManyValues) || errors.Is(err, errExpandsTooFar)
}

// A sizeCounter counts the JSON or YAML that has been parsed so far. An alias counts as a copy of its anchor.
type sizeCounter struct {
	machines, values, bytes int
	// nodesLeft stops the aliases of a small YAML file long before the other limits would.
	nodesLeft int
}

func (t *sizeCounter) addDocument(document any) error {
	machines, _ := machinesOf(document) // input.parse reports the error
	t.machines += len(machines)
	if t.machines > maxMachines {
		return errTooManyMachines
	}
	return nil
}

func (t *sizeCounter) addValues(count int) error {
	t.values += count
	if t.values > bounded.MaxValues {
		return bounded.ErrTooManyValues
	}
	return nil
}

func (t *sizeCounter) addNode(node *yaml.Node) error {
	t.nodesLeft--
	t.bytes += len(node.Value)
	switch {
	case t.nodesLeft < 0:
		return errTooDeep
	case t.bytes > maxExpandedBytes:
		return errExpandsTooFar
	case node.Kind == yaml.MappingNode:
		return t.addValues(len(node.Content) / 2) // the rest are keys
	default:
		return t.addValues(len(node.Content))
	}
}
