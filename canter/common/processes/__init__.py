"""Starts worker processes, handles stop signals, and ends processes that hang."""
