"""Polling with a timeout. Tests wait for conditions, never for fixed durations."""

import time
from collections.abc import Callable

DEFAULT_TIMEOUT_SECONDS = 60  # Enough for a sanitizer build on a busy machine. Only a failing test waits this long.


def wait_until[T](description: str, condition: Callable[[], T], seconds: float = DEFAULT_TIMEOUT_SECONDS) -> T:
    """Returns the first truthy result of `condition`. Raises TimeoutError, naming `description`, after `seconds`."""
    deadline = time.monotonic() + seconds
    interval_seconds = 0.005
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {description}")
        time.sleep(interval_seconds)
        interval_seconds = min(interval_seconds * 1.5, 0.1)
    return result
