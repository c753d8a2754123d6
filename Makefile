# `make help` lists the tasks. Everything that they fetch goes into .cache/.

TEST_FLAGS ?=
KEEP ?=
CHECK ?=
MACHINES ?= 2
ONLY ?=
# CORNERS is a pattern that selects lines of test/bench/sweep.txt, for the suite sweep.
CORNERS ?=
VERSION ?= $(shell sed -n 's/^version: //p' deploy/chart/Chart.yaml)
ARCHS ?= amd64 arm64
ARCH ?= $(shell go env GOARCH)
IMAGE ?= localhost/muster:$(VERSION)
DIST ?= dist
IMAGES = $(DIST)/images
URL =
SSH_KEY =
PACKAGES =
KUBERNETES = 1.34.3

BUF       := github.com/bufbuild/buf/cmd/buf@v1.75.0
LINTER    := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
HELM      := 4.2.0
NFPM      := github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
OPENTOFU  := 1.11.5
APIDIFF   := golang.org/x/exp/cmd/apidiff@v0.0.0-20261113113407-e3970619a1a4
AXE       := 4.14.1
OIDC      := 9.16.1
PLUGINS   := google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12 \
             github.com/planetscale/vtprotobuf/cmd/protoc-gen-go-vtproto@v0.6.1-0.20250313105119-ba97887b0a25 \
             google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2 \
             github.com/grpc-ecosystem/grpc-gateway/v2/protoc-gen-openapiv2@v2.34.0
METALLB   := v0.16.2
CACHE     := $(CURDIR)/.cache
TOOLS     := $(CACHE)/tools
WITH_TOOLS := PATH="$(TOOLS):$$PATH"
BUILD_STATIC = CGO_ENABLED=0 GOOS=linux go build -trimpath \
               -ldflags '-s -w -X github.com/muster-ccm/muster/internal/version.release=$(VERSION)'

.PHONY: help build binaries provider dist image images screenshot demo lab test test-programs bench lint generate check-generated freeze clean

help: ## List the tasks
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build muster and muster-ccm into bin/
	go build -o bin/ ./cmd/muster ./cmd/muster-ccm

binaries: ## Build static programs for Linux into dist/; ARCHS="amd64 arm64"
	for arch in $(ARCHS); do \
	  GOARCH=$$arch $(BUILD_STATIC) -o "$(DIST)/linux-$$arch/" ./cmd/muster ./cmd/muster-ccm || exit; \
	done

provider: ## Pack the provider for Terraform and OpenTofu into dist/; ARCHS="amd64 arm64"
	rm -f "$(DIST)"/terraform-provider-muster_*.tar.gz
	for arch in $(ARCHS); do \
	  GOARCH=$$arch $(BUILD_STATIC) -o "$(DIST)/provider-$$arch/" ./cmd/terraform-provider-muster || exit; \
	  scripts/pack-provider "$(DIST)/provider-$$arch/terraform-provider-muster" "$(DIST)" $(VERSION) linux_$$arch || exit; \
	done

dist: binaries provider ## Pack a release into dist/: archives, .deb, .rpm, chart, manifest, provider and checksums
	@scripts/fetch-go-tools "$(TOOLS)" $(NFPM)
	@scripts/fetch-helm "$(TOOLS)" $(HELM)
	$(WITH_TOOLS) scripts/dist "$(DIST)" $(VERSION) $(ARCHS)

image: ## Build the image with docker, podman or buildah; IMAGE=NAME:TAG ARCH=arm64
	@$(MAKE) --no-print-directory binaries ARCHS=$(ARCH)
	scripts/build-image "$(DIST)" $(IMAGE) $(ARCH)

images: ## Build what machines boot and install into dist/images; URL=http://WEB-SERVER/images SSH_KEY=FILE.pub
	@deploy/images/write-profiles "$(IMAGES)" "$(URL)" $(SSH_KEY)
	@deploy/images/build "$(IMAGES)" $(KUBERNETES) $(PACKAGES)
	GOARCH=amd64 $(BUILD_STATIC) -o "$(IMAGES)/muster" ./cmd/muster

screenshot: ## Renew the README's picture; .cache/screenshots gets every page
	@scripts/fetch-axe "$(TOOLS)" $(AXE)
	go test -count=1 ./test/console -run 'EveryPage|LongNames' -screenshots "$(CURDIR)/.cache/screenshots"
	cp .cache/screenshots/chromium/racks-1280.png docs/console.png

demo: ## Initialise Nodes on a real API server, and wake a machine for a pod; KEEP=1 leaves it running
	@scripts/fetch-kubernetes 1.34.3
	@scripts/with-progress "Building the demo (minutes, the first time)" go build -o .cache/demo ./test/demo
	@.cache/demo $(if $(filter-out 0,$(KEEP)),-keep)

lab: ## Install a rack of virtual machines, up to Ready Nodes; CHECK=1 tests them and exits, KEEP=1 keeps their disks
	@scripts/with-progress "Building the lab (minutes, the first time)" go build -o .cache/bin/lab ./test/lab
	@.cache/bin/lab needs
	@scripts/fetch-kubernetes 1.34.3
	@scripts/fetch-helm "$(TOOLS)" $(HELM)
	@$(MAKE) -s images IMAGES=.cache/lab-images URL=http://192.0.2.1:8080 KUBERNETES=.cache/kubernetes/1.34/bin
	@.cache/bin/lab up -machines $(MACHINES) $(if $(filter-out 0,$(CHECK)),-check) $(if $(filter-out 0,$(KEEP)),-keep)

test: export PATH := $(PATH):/usr/sbin:/sbin:$(CACHE)/ignition/usr/bin:$(CACHE)/kea-dhcp4-server/usr/sbin:$(CACHE)/prometheus/usr/bin
test: export CLOUD_INIT_PATH ?= $(wildcard $(CACHE)/cloud-init/usr/lib/python3/dist-packages)
test: ## Run every test, and say which were skipped because a program is missing
	go run ./test/run $(TEST_FLAGS)

test-programs: ## Install every program that the tests need; on Debian, with sudo
	@if command -v apt-get >/dev/null; then scripts/install-debian-programs; else echo "CONTRIBUTING.md lists the system's packages"; fi
	@scripts/fetch-kubernetes 1.34.3
	@scripts/fetch-kubernetes 1.24.3
	@scripts/fetch-go-tools "$(TOOLS)" $(NFPM) $(APIDIFF)
	@scripts/fetch-helm "$(TOOLS)" $(HELM)
	@scripts/fetch-metallb "$(TOOLS)" $(METALLB)
	@scripts/fetch-axe "$(TOOLS)" $(AXE)
	@scripts/fetch-opentofu "$(TOOLS)" $(OPENTOFU)
	@scripts/fetch-client-generator "$(TOOLS)"
	@scripts/fetch-oidc-provider "$(TOOLS)" $(OIDC)

bench: ## Measure muster beside its peers; ONLY='calls|import' runs some of the suites in docs/performance.md
	@scripts/fetch-kubernetes 1.34.3
	@scripts/fetch-metallb "$(TOOLS)" $(METALLB)
	@scripts/fetch-oidc-provider "$(TOOLS)" $(OIDC)
	@scripts/fetch-opentofu "$(TOOLS)" $(OPENTOFU)
	go run ./test/bench -only '$(ONLY)' -corners '$(CORNERS)'

lint: ## Run gofmt, go vet, golangci-lint, buf lint, buf breaking and helm lint
	@scripts/fetch-go-tools "$(TOOLS)" $(LINTER) $(BUF)
	@scripts/fetch-helm "$(TOOLS)" $(HELM)
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}' ./...)); \
	  test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet ./...
	$(WITH_TOOLS) golangci-lint run
	$(WITH_TOOLS) buf lint
	$(WITH_TOOLS) buf breaking proto --against proto/released.binpb
	$(WITH_TOOLS) buf format --diff --exit-code
	$(WITH_TOOLS) helm lint --quiet --strict deploy/chart

generate: ## Regenerate the API's Go code and OpenAPI, the plain manifest, the kOps add-on and the generated reference pages
	@scripts/fetch-go-tools "$(TOOLS)" $(BUF) $(PLUGINS)
	@scripts/fetch-helm "$(TOOLS)" $(HELM)
	$(WITH_TOOLS) buf generate --template buf.gen.internal.yaml
	$(WITH_TOOLS) buf generate
	go run ./server/internal/services/routes http >.cache/http.yaml
	go run ./server/internal/services/routes openapi >.cache/openapi.yaml
	mv .cache/http.yaml .cache/openapi.yaml proto/muster/v1/
	$(WITH_TOOLS) buf generate # again, since the routes need the Go code, and OpenAPI needs the routes
	$(WITH_TOOLS) scripts/render-manifest deploy/chart >deploy/muster.yaml
	scripts/render-kops-addon deploy/muster.yaml >deploy/distributions/kops/addon.yaml
	go test ./cmd/... -run TheReference -update-reference
	go test ./internal/manifest -run TheSchemaIsCurrent -update-schema

check-generated: ## Fail if generated files or go.mod are stale
	@scripts/fetch-go-tools "$(TOOLS)" $(BUF) $(PLUGINS)
	@scripts/fetch-helm "$(TOOLS)" $(HELM)
	go run ./server/internal/services/routes http | diff proto/muster/v1/http.yaml -
	go run ./server/internal/services/routes openapi | diff proto/muster/v1/openapi.yaml -
	rm -rf .cache/generated
	$(WITH_TOOLS) buf generate --output .cache/generated
	diff -r -x '*.proto' -x '*.yaml' -x '*.binpb' -x openapi.go proto .cache/generated/proto
	$(WITH_TOOLS) buf generate --template buf.gen.internal.yaml --output .cache/generated/internal
	cd .cache/generated/internal && find . -type f | xargs -I{} diff "$(CURDIR)/{}" {}
	$(WITH_TOOLS) scripts/render-manifest deploy/chart | diff deploy/muster.yaml -
	scripts/render-kops-addon deploy/muster.yaml | diff deploy/distributions/kops/addon.yaml -
	go mod tidy -diff

freeze: ## Promise today's API, and the flags, routes and keys that the manual shows; do it for a release
	@scripts/fetch-go-tools "$(TOOLS)" $(BUF)
	$(WITH_TOOLS) buf breaking proto --against proto/released.binpb
	$(WITH_TOOLS) buf build proto --exclude-source-info --output proto/released.binpb
	go test ./cmd/muster -run Promised -freeze

clean: ## Remove everything built or fetched
	rm -rf bin dist .cache
