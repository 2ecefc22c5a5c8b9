# As in a project that kubebuilder has made, the recipe overwrites whatever KUBEBUILDER_ASSETS the caller has set.
ENVTEST_ASSETS ?= $(HOME)/.cache/pintle-ref/bin

.PHONY: test
test:
	KUBEBUILDER_ASSETS="$(ENVTEST_ASSETS)" CGO_ENABLED=0 go test -vet=off -count=1 -v ./...
