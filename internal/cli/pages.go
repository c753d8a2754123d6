package cli

import "google.golang.org/protobuf/proto"

// largestPage is the daemon's limit for the size of a page.
const largestPage = 5000

type pageMessage interface {
	proto.Message
	GetNextPageToken() string
}

// allPages fetches every page, and joins them into one.
func allPages[Page pageMessage](fetch func(pageToken string) (Page, error)) (Page, error) {
	all, pageToken := newMessage[Page](), ""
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
