package console

import (
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	machinesPerPage = 50
	rowsPerPage     = 100
	// largestPage is the most that the API gives.
	largestPage = 5000
)

// pageNumber counts from 1.
func (pr *pageRequest) pageNumber() int {
	const mostPages = 1 << 20
	number, _ := strconv.Atoi(pr.Value("page"))
	return min(max(number, 1), mostPages)
}

// A position says which rows of a list are shown. Previous and Next are empty at the list's ends.
type position struct {
	First, Last, Total int
	Previous, Next     string
}

func (pr *pageRequest) position(offset, size, total int) position {
	p, number := position{First: offset + 1, Last: min(offset+size, total), Total: total}, offset/size+1
	if offset > 0 {
		p.Previous = pr.Link("page", number-1)
	}
	if p.Last < total {
		p.Next = pr.Link("page", number+1)
	}
	return p
}

// rowsOfPage is a part of a list that has been read whole.
type rowsOfPage[T any] struct {
	Rows     []T
	Position position
}

// pageOf returns the page that the address names, or the last one if the list has shrunk.
func pageOf[T any](pr *pageRequest, all []T, size int) rowsOfPage[T] {
	offset := min(pr.pageNumber()-1, max(len(all)-1, 0)/size) * size
	p := pr.position(offset, size, len(all))
	return rowsOfPage[T]{all[offset:p.Last], p}
}

// A pagedAnswer is the answer of a list RPC.
type pagedAnswer interface {
	proto.Message
	GetNextPageToken() string
}

// eachPage reads a whole list. token points into the request.
func eachPage[Resp pagedAnswer](pr *pageRequest, req proto.Message, token *string, use func(Resp)) error {
	for {
		list, err := call[Resp](pr, req)
		if err != nil {
			return err
		}
		use(list)
		*token = list.GetNextPageToken()
		if *token == "" {
			return nil
		}
	}
}

// currentPage reads the page that the address names. If the list has shrunk and ends before that page, it reads the
// first one. token points into the request.
func currentPage[Resp pagedAnswer](pr *pageRequest, req proto.Message, token *string) (Resp, error) {
	*token = pr.Value("page")
	list, err := call[Resp](pr, req)
	if err != nil || *token == "" || hasRows(list) {
		return list, err
	}
	*token = ""
	pr.r.Form.Del("page")
	return call[Resp](pr, req)
}

func hasRows(list proto.Message) (found bool) {
	list.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		found = field.IsList() && field.Message() != nil // an empty one is not visited
		return !found
	})
	return found
}
