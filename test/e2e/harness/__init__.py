"""Real servers on loopback, the relay as a process, a workload, and the checker that judges the result."""
