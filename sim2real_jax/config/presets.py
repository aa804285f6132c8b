"""Named settings: ours, the published tasks and agent, and the published translators."""

from dataclasses import replace

from deploy.errors import Sim2RealError
from envs_mjx.settings import Randomization
from envs_mjx.tasks.mdps import GRASP, MDPS
from nets.settings import AgentSettings, DiscriminatorSettings, GeneratorSettings
from sim2real_jax.config.given import as_defaults
from sim2real_jax.config.schema import Settings
from train.settings import A2CSettings, PretrainingSettings, SicganSettings

PUBLISHED_PHOTOS = 910  # 70% of 1,300: the updates of one epoch.
SMALL_UPDATES, SMALL_BATCH = 3200, 2

SICGAN = SicganSettings(
    generator=GeneratorSettings(
        patch=1,
        widths=(64, 128, 256),
        blocks=9,
        edge_kernel=7,
        backdrop=False,
        standardize=True,
        weight_spread=0.02,
    ),
    discriminator=DiscriminatorSettings(widths=(64, 128, 256, 512), first_stride=2, last_stride=1),
    image_size=224,
    updates=500 * PUBLISHED_PHOTOS,
    batch=1,
    learning_rate=5e-4,
    discriminator_rate=5e-4,
    schedule="constant",
    betas=(0.5, 0.999),
    paired_weight=0.0,
    held_out_share=0.3,
)
CYCLEGAN = replace(
    SICGAN,
    generator=replace(SICGAN.generator, family="cyclegan"),
    discriminator=replace(SICGAN.discriminator, family="cyclegan"),
    updates=200 * PUBLISHED_PHOTOS,
    learning_rate=2e-4,
    discriminator_rate=2e-4,
    schedule="second-half",
    identity_weight=0.0,
    pool=50,
)
UVCGAN = replace(
    SICGAN,
    generator=replace(SICGAN.generator, family="uvcgan", widths=(48, 96, 192, 384), blocks=12),
    discriminator=replace(SICGAN.discriminator, family="uvcgan"),
    image_size=256,
    updates=1_000_000,
    learning_rate=1e-4,
    discriminator_rate=1e-4,
    betas=(0.5, 0.99),
    discriminator_betas=(0.5, 0.99),
    cycle_weight=5.0,
    identity_weight=2.5,
    penalty_weight=1.0,
    average_decay=0.9999,
    pretraining=PretrainingSettings(updates=5 * 102_400),
)


def _small(full: SicganSettings, generator: GeneratorSettings) -> SicganSettings:
    """Scale a published translator down to the policy's image size and minutes on a CPU."""
    return replace(
        full,
        generator=generator,
        discriminator=replace(full.discriminator, widths=(16, 32, 32)),
        image_size=None,
        updates=SMALL_UPDATES,
        batch=SMALL_BATCH,
        learning_rate=1e-3,
        discriminator_rate=1e-3,
    )


def _small_residual(full: SicganSettings) -> SicganSettings:
    return _small(full, replace(full.generator, patch=2, widths=(16, 32), blocks=3, edge_kernel=3))


_TRANSLATORS = {
    "cyclegan": CYCLEGAN,
    "uvcgan": UVCGAN,
    "sicgan-small": _small_residual(SICGAN),
    "cyclegan-small": _small_residual(CYCLEGAN),
    "uvcgan-small": replace(
        _small(
            UVCGAN,
            replace(UVCGAN.generator, widths=(8, 16, 32), blocks=2, heads=2, weight_spread=None),
        ),
        average_decay=0.99,
        pretraining=PretrainingSettings(updates=500, batch=4, learning_rate=2e-3),
    ),
}
# One end-to-end network, which mostly imitates an expert that knows the true state.
CAMERA_ONLY = Settings(
    policy="camera-only",
    steps=250_000,
    evaluation_interval=50_000,
    evaluation_episodes=1000,
    randomization=Randomization(knock_distance=0.06),
    a2c=A2CSettings(
        environments=64,
        rollout_steps=2,
        optimizer="adam",
        discount=0.9,
        trace_decay=0.8,
        policy_weight=0.1,
        entropy_weight=0.0003,
        imitation_weight=1.0,
    ),
    sicgan=SicganSettings(updates=800),
)
# Table 4.2 and section 4.2.1 of the thesis: one worker, which makes an update for each episode.
THESIS_A3C = A2CSettings(
    environments=1,
    rollout_steps=50,
    restyle=False,
    updates_a_rollout=1,
    replay_steps=0,
    newest_share=1.0,
    optimizer="rmsprop",
    learning_rate=1e-4,
    schedule="constant",
    discount=0.99,
    trace_decay=1.0,
    normalize_advantages=False,
    sum_steps=True,
    policy_weight=1.0,
    value_weight=1.0,
    entropy_weight=0.01,
    imitation_weight=0.0,
    geometry_weight=0.0,
    arrival_weight=0.0,
    landmark_weight=0.0,
    gradient_limit=40.0,
)


def with_reward_scale(a2c: A2CSettings, scale: float) -> A2CSettings:
    """Scale the entropy bonus with the reward, so that the policy's objective stays the same."""
    return replace(a2c, reward_scale=scale, entropy_weight=round(scale * a2c.entropy_weight, 9))


PAPER = replace(
    CAMERA_ONLY,
    steps=70_000_000,
    seed=123,
    task=MDPS["m2"],
    randomization=Randomization.none(),
    agent=AgentSettings(
        normalize=False,
        steady=False,
        finder_width=0,
        guesses=False,
        orthogonal=True,
        head_width=0,
        critic_width=0,
    ),
    # An update has two episodes' worth of steps. Their returns are bootstrapped, and unscaled those
    # drive the LSTM into saturation, after which the agent is blind.
    a2c=replace(
        with_reward_scale(THESIS_A3C, 0.02), environments=16, rollout_steps=5, learning_rate=2e-4
    ),
    sicgan=SICGAN,
)
# No expert is imitated, so the reward says what to do. The other supervised losses teach seeing.
FROM_REWARD = replace(
    CAMERA_ONLY.a2c,
    imitation_weight=0.0,
    policy_weight=1.0,
    entropy_weight=0.003,
    newest_share=0.5,
    learning_rate=2e-3,
)
_OUR_LEARNER = replace(
    CAMERA_ONLY,
    steps=35_000,
    randomization=Randomization.none(),
    agent=AgentSettings(steady=False),
    a2c=replace(CAMERA_ONLY.a2c, reward_scale=0.02),
)
_GRASP = replace(_OUR_LEARNER, task=GRASP, steps=120_000)
PRESETS = {
    "default": Settings(),
    "camera-only": CAMERA_ONLY,
    "paper": PAPER,
    "reward": replace(CAMERA_ONLY, a2c=FROM_REWARD),
    **{name: replace(CAMERA_ONLY, sicgan=sicgan) for name, sicgan in _TRANSLATORS.items()},
    **{name: replace(_OUR_LEARNER, task=task) for name, task in MDPS.items()},
    "grasp": _GRASP,
    "grasp-colours": replace(_GRASP, randomization=Randomization.none(second_colour=0.5)),
}


def preset(name: str) -> Settings:
    if name.lower() not in PRESETS:
        raise Sim2RealError(f"There is no preset {name!r}. Choose {', '.join(PRESETS)}.")
    return as_defaults(PRESETS[name.lower()])
