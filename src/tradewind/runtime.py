"""Process-wide JAX set-up."""

import contextlib
import functools
from collections.abc import Iterator

from tradewind.files import user_dir


@functools.cache
def cache_compilations() -> None:
    """Keep compiled programs between runs, in a folder private to the user, unless JAX has one already."""
    import jax

    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", str(user_dir("cache") / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


@contextlib.contextmanager
def exact() -> Iterator[None]:
    """Compute in float64 on the CPU, as accounts do. A step is too small to gain from an accelerator."""
    import jax

    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        yield
