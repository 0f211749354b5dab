"""Stable-Baselines3's PPO on many environments that cost nothing, on a device of your choice."""

from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from benchmarks.peers import rate, serve
from benchmarks.peers.baselines_offpolicy import Free


def main(device, inputs, actions, steps, environments, rollout, batch, epochs):
    envs = DummyVecEnv([lambda: Free(inputs, actions, discrete=False)] * environments)
    model = PPO("MlpPolicy", envs, n_steps=rollout, batch_size=batch, n_epochs=epochs, device=device).learn(1)
    return rate(lambda: model.learn(steps), steps)


if __name__ == "__main__":
    serve(main)
