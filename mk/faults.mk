# docs/maintainers/campaign.md says what these do. "make test" has a short campaign.

.PHONY: faults faults-campaign faults-planted soak

SEED ?= 1

# Without the race detector, which would leave time for few operations.
FAULTS := LOCKGEN_REQUIRE_SERVERS=1 go -C test test ./faults -v -count=1 -timeout=1h

faults: faults-campaign faults-planted ## Run the whole fault campaign, then catch the planted bugs (SEED=1)

faults-campaign:
	$(FAULTS) -parallel=4 -run '^TestCampaign$$' -faults.full -faults.seed=$(SEED) -faults.operations=1500000 -faults.count=500

faults-planted:
	$(FAULTS) -parallel=4 -run '^TestPlantedBugsAreCaught$$' -faults.seed=$(SEED) -faults.planted

soak: ## Take a million distinct keys over ten minutes, and check that nothing grows
	$(FAULTS) -parallel=6 -run '^TestSoak$$' -faults.soak=10m
