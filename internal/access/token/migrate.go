package token

import (
	"maps"

	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/store"
)

// FindMakers is a migration to format 3. It gives a token its maker if the log has its creation, and that maker's token
// has not been revoked since. The others have none.
func FindMakers(entries []store.Op) (ops []store.Op, _ error) {
	makers := map[string]string{}
	err := changelog.VisitItems(entries, func(actor string, item changelog.Item) {
		switch {
		case item.Kind != Kind:
		case item.Action == "created":
			makers[item.Name] = actor
		case item.Action == "replaced":
			delete(makers, item.Name)
		case item.Action == "revoked":
			maps.DeleteFunc(makers, func(name, maker string) bool { return name == item.Name || maker == item.Name })
		}
	})
	all := new(table)
	for _, entry := range entries {
		if err == nil && entry.Bucket == bucket {
			err = all.Apply(entry.Key, entry.Value)
		}
	}
	if err != nil {
		return nil, err
	}
	for name, hash := range all.byName.Scan {
		token := all.findByName(name)
		if token.Maker != "" || all.findByName(makers[name]) == nil {
			continue
		}
		token.Maker = makers[name]
		op, err := encode(token, hash)
		if err != nil {
			return nil, err
		}
		ops = append(ops, op)
	}
	return ops, nil
}
