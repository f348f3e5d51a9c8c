"""Many runs compared: suites, their statistics and their report."""
