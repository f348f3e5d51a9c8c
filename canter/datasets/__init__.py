"""Recorded episodes, stored as RLlib's JSON lines or as Minari datasets.

- Reading starts in `dataset`. `sources` finds the files, `parts` opens them, and `memory` refuses too much data.
- Writing starts in `recording`. `episodes` has the type that readers and writers share, and Canter's header.
- The formats are in `lines`, `rllib_reader` and `rllib_writer`, and in `minari_store` and `minari_writer`.
- `checks` compares data with an env: its arrays with `columns`, and the env that it was recorded in with `origin`.
"""
