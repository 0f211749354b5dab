"""Every setting, declared once. The same fields feed Python keywords, TOML files, `--help` and the docs.

Nothing here imports NumPy, pandas or JAX, so that `--help` stays quick.
"""
