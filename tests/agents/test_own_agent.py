import runpy

import jax

from tests.agents.problems import Target, mean_reward
from tests.conftest import ROOT
from tradewind.agents import registry, training


def test_the_example_agent_registers_takes_parameters_and_learns(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    runpy.run_path(str(ROOT / "examples" / "own_agent.py"))
    agent = registry.make("evolution", {"iterations": "100"})
    assert agent.updates() == 100
    assert mean_reward(Target(), training.train(agent, Target(), jax.random.key(0)).policy) > 0.97
