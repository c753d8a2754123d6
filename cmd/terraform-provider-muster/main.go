// Command terraform-provider-muster is muster's provider for Terraform and OpenTofu, which start it themselves.
package main

import (
	"context"
	"log"
	"os"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"github.com/muster-ccm/muster/internal/terraform"
)

func main() {
	// By default the framework writes its whole trace, for Terraform to parse and drop. That is a tenth of a plan's time.
	if os.Getenv("TF_LOG")+os.Getenv("TF_LOG_PROVIDER")+os.Getenv("TF_LOG_SDK") == "" {
		_ = os.Setenv("TF_LOG_SDK", "off") // it fails only for an invalid name
	}
	err := providerserver.Serve(context.Background(), terraform.NewProvider, providerserver.ServeOpts{Address: terraform.Address})
	if err != nil {
		log.Fatal(err)
	}
}
