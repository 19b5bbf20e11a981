"""What the tests and the benchmarks share: a running service, a mock provider and the fault suite."""
