// Command terraform-provider-muster is muster's provider for Terraform and OpenTofu, which start it themselves.
package main

import (
	"context"
	"log"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"github.com/muster-ccm/muster/internal/terraform"
)

func main() {
	err := providerserver.Serve(context.Background(), terraform.NewProvider, providerserver.ServeOpts{Address: terraform.Address})
	if err != nil {
		log.Fatal(err)
	}
}
