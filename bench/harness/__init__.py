"""Clients, servers and traffic, for the end-to-end tests and the benchmarks."""
