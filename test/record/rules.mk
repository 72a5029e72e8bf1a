.PHONY: record

# Records test/e2e/debezium_cases again from real Debezium. `make record ONLY="NAME..."` records just those.
record:
	PYTHONPATH=test/e2e build/venv/bin/python test/record/record.py $(ONLY)
