"""`--learners N`: several processes learn one model, each with its own envs, buffer and seed.

The run's own process is learner 0. It alone evaluates, saves and writes to the run's folder. The others start from a
copy of its model. All of them then take the same optimiser steps, on the mean of their gradients.
"""
