.PHONY: bench bench-format-matrix bench-table-operations recovery

RUN_BENCHMARK = WALRELAY=$(abspath $<) PYTHONPATH=test/e2e build/venv/bin/python

# ARGS=--help lists each target's arguments. To compare with another build, without Debezium:
#   make bench ARGS='--baseline /path/to/walrelay --systems walrelay'
bench: $(BUILD)/walrelay
	$(RUN_BENCHMARK) test/bench/benchmark.py $(ARGS)

bench-format-matrix: $(BUILD)/walrelay
	$(RUN_BENCHMARK) test/bench/format_matrix.py $(ARGS)

bench-table-operations: $(BUILD)/walrelay
	$(RUN_BENCHMARK) test/bench/table_operations.py $(ARGS)

recovery: $(BUILD)/walrelay
	$(RUN_BENCHMARK) test/bench/recovery.py $(ARGS)
