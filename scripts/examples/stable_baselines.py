"""Another library's learner on our environment: `python stable_baselines.py [STEPS]`."""

import sys

import gymnasium
from stable_baselines3 import A2C
from stable_baselines3.common.vec_env import DummyVecEnv

import sim2real_jax as s2r

s2r.register_environments()
settings = s2r.Settings(randomization=s2r.Randomization.none())
environments = DummyVecEnv([lambda: gymnasium.make("sim2real/Reach-v0", settings=settings)] * 4)
model = A2C("CnnPolicy", environments, seed=0).learn(int(sys.argv[1]) if sys.argv[1:] else 20_000)
print(f"{model.num_timesteps} steps")
