package netbox

import (
	"context"
	"net/http"
	"net/url"
)

// regions has the slug of each site's and each cluster's region, by their ids.
type regions struct {
	client            *Client
	ofSite, ofCluster map[int64]string
}

func (r *regions) readSites(ctx context.Context) error {
	sites, err := list[object](ctx, r.client, "dcim/sites/", url.Values{"fields": {"id,region"}})
	r.ofSite = map[int64]string{}
	for _, site := range sites {
		r.ofSite[site.id()] = site.text("region", "slug")
	}
	return err
}

// readClusters is for virtual machines without a site. From NetBox 4.2 on, a cluster's scope may be a region.
func (r *regions) readClusters(ctx context.Context) error {
	clusters, err := list[object](ctx, r.client, "virtualization/clusters/", url.Values{"fields": {"id,scope_type,scope"}})
	if hasStatus(err, http.StatusForbidden) {
		return nil // the regions are then unknown
	}
	r.ofCluster = map[int64]string{}
	for _, cluster := range clusters {
		r.ofCluster[cluster.id()] = ""
		if cluster.text("scope_type") == "dcim.region" {
			r.ofCluster[cluster.id()] = cluster.text("scope", "slug")
		}
	}
	return err
}

// of returns a machine's region, which may be none. It is not known if NetBox hides the site or the cluster.
func (r *regions) of(m machine) (region string, known bool) {
	switch {
	case m.siteID != 0:
		region, known = r.ofSite[m.siteID]
	case m.clusterID != 0:
		region, known = r.ofCluster[m.clusterID]
	default:
		known = true
	}
	return region, known
}
