"""Any of rejax's algorithms, on an environment that costs nothing."""

import time

import jax
import jax.numpy as jnp
import rejax
from gymnax.environments import environment, spaces

from benchmarks.peers import rate, serve


class Free(environment.Environment):
    """Each observation is a row of a small table."""

    def __init__(self, inputs, actions):
        self.table = jax.random.normal(jax.random.key(0), (64, inputs))
        self.actions = actions

    def reset(self, key, params=None):
        return self.table[0], jnp.int32(0)

    def step(self, key, state, action, params=None):
        state = (state + 1) % len(self.table)
        return self.table[state], state, action[0], state == 0, {}

    @property
    def default_params(self):
        return environment.EnvParams()

    def action_space(self, params=None):
        return spaces.Box(-1.0, 1.0, (self.actions,), jnp.float32)

    def observation_space(self, params=None):
        return spaces.Box(-jnp.inf, jnp.inf, self.table.shape[1:], jnp.float32)


def main(algorithm: str, steps: int, inputs: int, actions: int, config: dict, repeats: int = 3) -> dict:
    """The median of `repeats` trainings, with no evaluation. `config` goes to the algorithm's `create`."""
    agent = rejax.get_algo(algorithm).create(
        env=Free(inputs, actions),
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        **config,
    )
    agent = agent.replace(eval_callback=lambda *_: ())
    started = time.perf_counter()
    train = jax.jit(lambda key: jax.tree.leaves(agent.train(key))).lower(jax.random.PRNGKey(0)).compile()
    compiling = time.perf_counter() - started
    run = rate(lambda: jax.block_until_ready(train(jax.random.PRNGKey(0))), steps, repeats)
    return run | {"compile_seconds": compiling}


if __name__ == "__main__":
    serve(main)
