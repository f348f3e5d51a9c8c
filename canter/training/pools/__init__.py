"""Pools of workers for studies and benchmarks: long-lived processes on this machine, or tasks on a Ray cluster."""
