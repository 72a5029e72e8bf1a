"""Runs a test with and without --exactly-once."""

from dataclasses import dataclass

import pytest

from harness.pipeline import Pipeline


@dataclass(frozen=True)
class Mode:
    flags: tuple[str, ...]

    def verify(self, pipeline: Pipeline) -> None:
        """Waits for confirmation and checks delivery after a failure, which permits duplicates unless exactly-once."""
        pipeline.slot.wait_until_confirmed()
        pipeline.kafka.wait_for_open_transactions(pipeline.prefix)
        pipeline.verify(duplicates=not self.flags)


AT_LEAST_ONCE, EXACTLY_ONCE = Mode(()), Mode(("--exactly-once",))

in_both_modes = pytest.mark.parametrize("mode", [AT_LEAST_ONCE, EXACTLY_ONCE], ids=["at least once", "exactly once"])
