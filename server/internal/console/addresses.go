package console

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type addressPage struct {
	*musterv1.ListAddressesResponse
	// Pools has only the pool that the filters name, if they name one.
	Pools   []*musterv1.AddressPool
	Tallies map[string][]tally
	Filters filters
}

func (pr *pageRequest) showAddresses() (err error) {
	var shown addressPage
	req := &musterv1.ListAddressesRequest{PageSize: rowsPerPage}
	if err := readFilters(pr.r.Form, req); err != nil {
		return err
	}
	shown.ListAddressesResponse, err = currentPage[*musterv1.ListAddressesResponse](pr, req, &req.PageToken)
	if err != nil {
		return err
	}
	shown.Tallies, err = pr.addressTallies(req.Pool)
	if err != nil {
		return err
	}
	var names []string
	pools := &musterv1.ListAddressPoolsRequest{PageSize: largestPage}
	err = eachPage(pr, pools, &pools.PageToken, func(list *musterv1.ListAddressPoolsResponse) {
		for _, p := range list.AddressPools {
			names = append(names, p.Name)
			if req.Pool == "" || req.Pool == p.Name {
				shown.Pools = append(shown.Pools, p)
			}
		}
	})
	if err != nil {
		return err
	}
	f := pr.newForm(searchInput("Address, Service or note"),
		pr.choiceInput("pool", "Pool", names), pr.choiceInput("state", "State", []string{"allocated", "reserved", "released"}),
		selectInput("conflicts", "Show", "", "All", "true", "Conflicts"))
	shown.Filters = filters{form: f, Main: f.Inputs}
	return pr.render(page{Name: "addresses", Title: "Addresses", Live: true, Data: shown})
}

func (pr *pageRequest) changeAddressPool() error {
	ref := pr.r.PathValue("ref")
	return pr.callAndReturn("/ui/addresses", map[string]proto.Message{
		"pause": &musterv1.PauseAddressPoolRequest{Ref: ref}, "resume": &musterv1.ResumeAddressPoolRequest{Ref: ref},
	})
}

// takenShare is the part of 100 that is not free.
func takenShare(u *musterv1.AddressUsage) float64 { return 100 * (u.Size - u.Free) / u.Size }

// addressTallies counts the rows of one pool's list, or with "" of each pool's. A pool's status would also count other
// clusters' addresses, which a confined token cannot list.
func (pr *pageRequest) addressTallies(onlyPool string) (map[string][]tally, error) {
	type group struct{ pool, state string }
	counts, tallies := map[group]int{}, map[string][]tally{}
	req := &musterv1.ListAddressesRequest{Pool: onlyPool, PageSize: largestPage}
	err := eachPage(pr, req, &req.PageToken, func(list *musterv1.ListAddressesResponse) {
		for _, a := range list.Addresses {
			tallies[a.Pool] = nil
			counts[group{a.Pool, strings.ToLower(a.State.String())}]++
			if len(a.Conflicts) > 0 {
				counts[group{a.Pool, "conflict"}]++
			}
		}
	})
	for pool := range tallies {
		inState := func(badge statusBadge) tally {
			return tally{badge, counts[group{pool, badge.Label}], listLink("addresses", "pool", pool, "state", badge.Label)}
		}
		all := []tally{
			{bad("in conflict"), counts[group{pool, "conflict"}], listLink("addresses", "pool", pool, "conflicts", "true")},
			inState(busy("allocated")), inState(waiting("reserved")), inState(absent("released")),
		}
		tallies[pool] = slices.DeleteFunc(all, func(t tally) bool { return t.Count == 0 })
	}
	return tallies, err
}
