"""XQC (Palenicek et al., 2025) as an SB3 algorithm. `canter.engine.xqc` has the same update in JAX."""
