.PHONY: sim soak mutants

SEEDS ?= 10000
# A sanitizer that aborts lets the simulator name the seed.
SIMULATE = ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=abort_on_error=1 $(BUILD)/sim
SIMULATED := $(foreach directory,base model core pgoutput record,$(call find_sources,src/$(directory)))
SIM_SUPPORT := $(addprefix test/unit/support/,fixtures.c frames.c suite.c)

$(BUILD)/sim: $(call objects,$(wildcard test/sim/*.c) $(SIMULATED) $(SIM_SUPPORT))
	@echo "LD $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

test: sim

# `make sim SEED=N` runs that seed alone, and prints what happens in it.
sim: $(BUILD)/sim
	$(SIMULATE) $(if $(SEED),1 $(SEED),$(SEEDS))

soak: $(BUILD)/sim
	$(SIMULATE) 1000000

# `make mutants ONLY=NAME` runs only that mutant.
mutants:
	+test/sim/mutants.sh $(BUILD)/mutants $(ONLY)
