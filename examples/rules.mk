.PHONY: example example-deps

# Only the command line may select the user's own servers, never an inherited environment variable.
ifeq ($(origin DATABASE),command line)
EXAMPLE = build/venv/bin/python examples/orders/run.py --database '$(DATABASE)' --brokers '$(BROKERS)'
else
EXAMPLE = PYTHONPATH=test/e2e build/venv/bin/python -m harness.temporary_servers build/venv/bin/python examples/orders/run.py
endif

example: $(BUILD)/walrelay | $(filter deps,$(MAKECMDGOALS))
	@$(EXAMPLE) --walrelay $< $(ARGS)

# `make deps example` uses the tests' servers and Python packages.
deps: $(if $(filter example,$(MAKECMDGOALS)),example-deps)

example-deps:
	scripts/deps.sh test
