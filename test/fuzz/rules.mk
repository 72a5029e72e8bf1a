# Each test/fuzz/fuzz_NAME.c is a libFuzzer program. `make fuzz` runs them all, and `make fuzz-NAME` one.
FUZZ_SECONDS ?= 600
FUZZ_CC ?= clang-22
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_FLAGS := -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
FUZZ_RUNS := $(patsubst test/fuzz/fuzz_%.c,fuzz-%,$(wildcard test/fuzz/fuzz_*.c))
FUZZ_SOURCES := $(LIBRARY_SOURCES) test/unit/support/frames.c

.PHONY: fuzz $(FUZZ_RUNS)

fuzz: $(FUZZ_RUNS)

# The corpus grows from run to run. A failing input is saved beside the program; pass it as an argument to reproduce.
$(FUZZ_RUNS): fuzz-%: $(FUZZ_BUILD)/fuzz_%
	@mkdir -p $(FUZZ_BUILD)/corpus/$*
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=30 -verbosity=0 -print_final_stats=1 -artifact_prefix=$<- \
		$(addprefix -dict=,$(wildcard test/fuzz/$*.dict)) $(FUZZ_BUILD)/corpus/$* $(wildcard test/fuzz/seeds/$*)

$(FUZZ_BUILD)/fuzz_%: $(FUZZ_BUILD)/obj/test/fuzz/fuzz_%.o $(FUZZ_BUILD)/library.a
	@echo "LD $@"
	@$(FUZZ_CC) $(FUZZ_FLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

# From an archive, a program takes only the modules that it calls.
$(FUZZ_BUILD)/library.a: $(patsubst %.c,$(FUZZ_BUILD)/obj/%.o,$(FUZZ_SOURCES))
	@rm -f $@
	@$(AR) rcs $@ $^

$(FUZZ_BUILD)/obj/%.o: %.c Makefile test/fuzz/rules.mk | $(AFTER_DEPS)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(FUZZ_CC) $(C_FLAGS) $(TEST_C_FLAGS) $(CPPFLAGS) $(FUZZ_FLAGS) -MMD -MP -c -o $@ $<

-include $(patsubst %.c,$(FUZZ_BUILD)/obj/%.d,$(FUZZ_SOURCES) $(wildcard test/fuzz/*.c))
