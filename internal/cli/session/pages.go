package session

import "google.golang.org/protobuf/proto"

// LargestPage is the daemon's limit for the size of a page.
const LargestPage = 5000

type PageMessage interface {
	proto.Message
	GetNextPageToken() string
}

// AllPages fetches every page, and joins them into one.
func AllPages[Page PageMessage](fetch func(pageToken string) (Page, error)) (Page, error) {
	all, pageToken := NewMessage[Page](), ""
	for {
		page, err := fetch(pageToken)
		if err != nil {
			return all, err
		}
		proto.Merge(all, page)
		pageToken = page.GetNextPageToken()
		if pageToken == "" {
			message := all.ProtoReflect()
			message.Clear(message.Descriptor().Fields().ByName("next_page_token"))
			return all, nil
		}
	}
}

func NewMessage[M proto.Message]() M {
	var none M
	return none.ProtoReflect().New().Interface().(M)
}
