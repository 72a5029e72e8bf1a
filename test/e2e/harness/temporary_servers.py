"""Runs `python -m harness.temporary_servers COMMAND...` with the --database and --brokers of temporary servers."""

import subprocess
import sys

from harness.kafka import Kafka
from harness.postgres import Postgres
from harness.server import get_clean_environment

if __name__ == "__main__":
    print("Starting a temporary PostgreSQL and Kafka.", flush=True)
    with Postgres() as postgres, Kafka(settings={"group.initial.rebalance.delay.ms": 0}) as kafka:
        servers = ["--database", postgres.admin.uri(), "--brokers", kafka.address]
        sys.exit(subprocess.call([*sys.argv[1:], *servers], env=get_clean_environment()))
