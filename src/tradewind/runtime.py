"""Process-wide JAX set-up."""

import contextlib
import functools
import zlib
from collections.abc import Iterator
from typing import Any

import filelock

from tradewind.files import user_dir


@functools.cache
def cache_compilations() -> None:
    """Keep compiled programs between runs, in a folder private to the user, unless JAX has one already."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(user_dir("cache") / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


_compiled: set[Any] = set()


def compile_once(function: Any, *arguments: Any) -> None:
    """Compile a jitted function. Of workers that need it at the same time, one compiles and the rest load it."""
    import jax

    leaves, structure = jax.tree.flatten(arguments)
    signature = function, structure, tuple(map(jax.typeof, leaves))
    if signature not in _compiled:
        lowered = function.lower(*arguments)
        lock = user_dir("cache") / f"compiling-{zlib.crc32(lowered.as_text().encode()) % 64}.lock"
        with contextlib.suppress(filelock.Timeout), filelock.FileLock(lock, timeout=60):
            lowered.compile()
        _compiled.add(signature)


@contextlib.contextmanager
def exact() -> Iterator[None]:
    """Compute in float64 on the CPU, as accounts do. A step is too small to gain from an accelerator."""
    import jax

    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        yield
