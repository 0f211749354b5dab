"""DDPG that treats good and bad surprises differently.

After Li et al., "Optimistic Bull or Pessimistic Bear", 2019. A surprise is the critic's one-step error. Its
sign picks how fast the critic learns from it, and how widely the slot explores on its next step.
"""

import jax.numpy as jnp
from jax import Array

from tradewind.agents.params import param
from tradewind.agents.protocol import Spec
from tradewind.agents.replay import Transition
from tradewind.agents.td3 import DDPG, Learner


class AdaptiveDDPG(DDPG):
    good_rate: float = param(1.0, "The critic's relative rate of learning from good surprises.", ge=0)
    # The values become expectiles, so where rewards are mostly noise a small gap is a strong attitude to risk.
    bad_rate: float = param(1.02, "The same for bad ones; the higher, the more cautious.", ge=0)
    noise: float = param(0.25, "Deviation of the noise added to actions after a good surprise.", ge=0)
    bad_noise: float = param(0.4, "The same after a bad one.", ge=0)

    def learner(self, spec: Spec, policy: object, key: Array) -> Learner:
        surprise = jnp.zeros((self.copies(spec), spec.slots), jnp.float32)
        return super().learner(spec, policy, key)._replace(surprise=surprise)

    def notice(self, learner: Learner, latest: Transition) -> Learner:
        expected = self.value(learner.critics.online, latest.observation, latest.choice, latest.choice)
        surprise = jnp.broadcast_to(self.target(learner, latest) - expected, learner.surprise.shape)
        return learner._replace(surprise=surprise)

    def deviation(self, learner: Learner) -> Array:
        return jnp.where(learner.surprise < 0, self.bad_noise, self.noise)[..., None]

    def penalty(self, error: Array) -> Array:
        return jnp.where(error < 0, self.bad_rate, self.good_rate) * error**2
