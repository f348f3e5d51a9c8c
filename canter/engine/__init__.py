"""The engine: SB3's updates as pure JAX functions, and its networks as layers that run in JAX or in NumPy.

It imports neither torch nor SB3. `layers`, `networks`, `distributions` and `advantages` do not import JAX either.
"""
