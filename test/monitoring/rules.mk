.PHONY: monitoring-test

# These tests use the fixtures of test/e2e.
monitoring-test: $(BUILD)/walrelay
	test/monitoring/install.sh
	PYTHONPATH=test/e2e $(PYTEST) -n0 -p conftest test/monitoring
