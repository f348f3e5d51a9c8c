"""Benchmarks and reports: suites of runs, their scores, their statistics and the files that show them."""
