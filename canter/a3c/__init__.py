"""A3C (Mnih et al., 2016): worker processes that update one set of weights without locks."""
