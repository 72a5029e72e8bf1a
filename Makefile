VERSION := 0.1.0
PACKAGES := libpq rdkafka libuv openssl jansson libpcre2-8 yaml-0.1 libmicrohttpd libcurl

# Build in parallel, unless the command line has several goals, such as `make clean test`, that must run in order.
ifeq ($(MAKELEVEL)$(word 2,$(filter-out deps,$(MAKECMDGOALS))),0)
MAKEFLAGS += --jobs=$(shell nproc)
endif
MAKEFLAGS += --no-print-directory
# `make V=1` prints whole commands.
QUIET := $(if $(V),,@)

ifdef SANITIZE
BUILD ?= build/sanitize
CFLAGS ?= -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
else
BUILD ?= build
CFLAGS ?= -O2 -g -flto=auto -fstack-protector-strong -D_FORTIFY_SOURCE=2
# Each event takes eight small allocations, most of them inside libraries, and mimalloc's are faster than glibc's.
# --no-as-needed is required because link-time optimisation hides the calls to malloc from the linker.
ALLOCATOR := -Wl,--push-state,--no-as-needed -lmimalloc -Wl,--pop-state
endif

# These are evaluated once, on first use, so that `make deps` can install the compiler and pkg-config before that.
ifeq ($(origin CC),default)
CC = $(eval CC := $(shell scripts/find_compiler.sh))$(or $(CC),$(error no C23 compiler was found))
endif
PACKAGE_CFLAGS = $(eval PACKAGE_CFLAGS := $(shell pkg-config --cflags $(PACKAGES)))$(PACKAGE_CFLAGS)
LIBS = $(shell pkg-config --libs $(PACKAGES)) -pthread -lm

C_FLAGS = -std=c23 -D_GNU_SOURCE -DWALRELAY_VERSION=\"$(VERSION)\" -Iinclude -Wall -Wextra -Werror -Wshadow \
	-Wmissing-prototypes $(patsubst -I%,-isystem %,$(PACKAGE_CFLAGS))
TEST_C_FLAGS := -Itest/unit
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))

find_sources = $(sort $(wildcard $(1)/*.c $(1)/*/*.c $(1)/*/*/*.c))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

SOURCES := $(call find_sources,src)
LIBRARY_SOURCES := $(filter-out src/cli/main.c,$(SOURCES))
LIBRARY := $(call objects,$(LIBRARY_SOURCES))
UNIT_SUPPORT_SOURCES := $(wildcard test/unit/support/*.c)
UNIT_SOURCES := $(filter-out $(UNIT_SUPPORT_SOURCES),$(call find_sources,test/unit))
UNIT_TESTS := $(patsubst test/unit/%.c,$(BUILD)/unit/%,$(UNIT_SOURCES))
PYTEST = WALRELAY=$(abspath $(BUILD)/walrelay) build/venv/bin/pytest

.PHONY: all objects deps demo test unit faults lint docs docs-check clean
.SECONDARY:

all: $(BUILD)/walrelay

objects: $(call objects,$(SOURCES))

$(BUILD)/walrelay: $(call objects,$(SOURCES))
	@echo "LD $@"
	$(QUIET)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(ALLOCATOR) $(LIBS)

$(BUILD)/unit/%: $(BUILD)/obj/test/unit/%.o $(call objects,$(UNIT_SUPPORT_SOURCES)) $(LIBRARY)
	@mkdir -p $(@D)
	@echo "LD $@"
	$(QUIET)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

$(BUILD)/obj/%.o: %.c Makefile | $(AFTER_DEPS)
	@mkdir -p $(@D)
	@echo "CC $<"
	$(QUIET)$(CC) $(C_FLAGS) $(if $(filter test/%,$<),$(TEST_C_FLAGS)) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

# Installs what the other goals on the command line need.
deps:
	scripts/deps.sh $(filter demo test lint,$(MAKECMDGOALS))

demo: $(BUILD)/walrelay
	WALRELAY=$< scripts/demo.sh

unit: $(UNIT_TESTS)
	@set -e; for program in $^; do $$program; done

test: unit $(BUILD)/walrelay
	$(PYTEST) test/e2e -m "not slow"

faults: $(BUILD)/walrelay
	$(PYTEST) test/e2e -m slow

# The layer check reads the symbols of unoptimised objects, in which no call has been inlined or removed.
lint: | $(AFTER_DEPS)
	@$(MAKE) --silent objects BUILD=build/lint CFLAGS=-O0 >/dev/null
	@C_FLAGS="$(C_FLAGS) $(TEST_C_FLAGS)" scripts/lint.sh build/lint/obj

GENERATED_PAGES := $(BUILD)/docs/options.md $(BUILD)/docs/debezium-keys.md

$(BUILD)/docs/options.md: $(BUILD)/walrelay
	@mkdir -p $(@D)
	$< help markdown > $@

# The part of the page above the marker line is not generated.
$(BUILD)/docs/debezium-keys.md: $(BUILD)/walrelay docs/debezium-keys.md
	@mkdir -p $(@D)
	{ sed '/^<!-- Generated/,$$d' docs/debezium-keys.md; $< help debezium-keys; } > $@

docs: $(GENERATED_PAGES)
	cp $^ docs

docs-check: $(GENERATED_PAGES)
	@for page in $^; do diff -u docs/$${page##*/} $$page || { echo "docs/$${page##*/} is stale: run make docs"; exit 1; }; done

clean:
	rm -rf build

include $(wildcard src/*/rules.mk test/*/rules.mk deploy/rules.mk examples/rules.mk)
-include $(patsubst %.c,$(BUILD)/obj/%.d,$(SOURCES) $(call find_sources,test))
