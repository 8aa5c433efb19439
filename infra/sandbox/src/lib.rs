//! A real control plane and Git host on loopback, for the demo, tests and benchmarks.
