"""Training a sweep's trials in one vmapped program. When one ends, the next takes its slot."""

import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import jax
import numpy as np

from deploy.capture.folder import Capture
from envs_mjx.env import World
from nets.policy.perception import Perception
from nets.policy.recurrent_agent import Agent
from sim2real_jax.config.schema import Settings
from sim2real_jax.evaluation import periodic
from sim2real_jax.evaluation.commands import SEED
from sim2real_jax.evaluation.simulated import score_actor
from sim2real_jax.runs.agent import inheritance, load_actor
from sim2real_jax.runs.checkpoints import LoopStep, run_resumable
from sim2real_jax.runs.folder import RunFolder, Stage
from sim2real_jax.runs.records import Ending
from sim2real_jax.runs.tracking_world import new_trainer, policy_world
from sim2real_jax.runs.training_log import TrainingLog, are_finite
from sim2real_jax.runtime import hosts
from sim2real_jax.runtime.capacity import runs_at_once
from sim2real_jax.runtime.progress import say
from sim2real_jax.stages.policy import train_agent
from sim2real_jax.sweeps.stopping import is_poor, stopped_settings
from sim2real_jax.sweeps.trials import SweepTrial
from train.devices import gathered, trials_mesh
from train.evaluation.scores import SimulatedEvaluation
from train.rl.a2c import Inheritance
from train.rl.actor import actor_for
from train.rl.trainer import Hyperparameters, Trainer, Training


def shared_perception(run: RunFolder, base: Settings, capture: Capture | None) -> Perception | None:
    """Train the base settings once, for trials that differ only in their controllers."""
    if not base.tracks:
        return None
    own = replace(run, path=run.path / "perception")
    if hosts.leads() and not own.identity.exists():
        run.copy_stages(own.path)
    hosts.meet()
    if not own.agent.exists():
        train_agent(own, base, capture)
    hosts.meet()
    return load_actor(own, base)[1].agent.perception


def train_trials(
    sweep: RunFolder,
    base: Settings,
    capture: Capture | None,
    own: list[SweepTrial],
    rivals: list[SweepTrial],
    at_once: int | None,
    perception: Perception | None,
) -> None:
    """Train this process's `own` trials. One that is much worse than the `rivals` stops early.

    Given a `perception`, they train only their controllers, and no frame is drawn for that.
    """

    @cache
    def shared(image_size: int, shadows: bool, target_size: float) -> World:
        task = replace(base.task, target_size=target_size)
        return policy_world(sweep, replace(base, image_size=image_size, shadows=shadows, task=task))

    groups = defaultdict(list)
    for trial in (each for each in own if not each.run.agent.exists()):
        settings = trial.settings
        sized = settings if settings.tracks else base  # Perception's patches suit the target.
        world = shared(settings.image_size, settings.shadows, sized.task.target_size)
        # Each is scored under the base's randomization, or the easiest ranges would win.
        eval_world = world.replace(task=world.task.replace(settings=settings.task))
        train_world = eval_world.randomized(settings.randomization)
        network = settings.network
        if perception is not None:
            network = replace(settings.tracking, drawn_environments=0)
        hparams = Hyperparameters.of(
            train_world, network, settings.a2c, settings.steps, settings.seed
        )
        groups[jax.tree.structure((eval_world, hparams)), sized.task.target_size].append(
            QueuedTrial(trial, hparams, eval_world)
        )
    for number, entries in enumerate(groups.values(), 1):
        slots = _slot_count(len(entries), at_once or runs_at_once(entries[0].hparams))
        title = f"Training {len(entries)} runs, {min(slots, len(entries))} at once"
        title = "Training 1 run" if len(entries) == 1 else title
        title += f" (group {number} of {len(groups)})" * (len(groups) > 1)
        first = entries[0]
        inherited = inheritance(sweep, first.eval_world, first.trial.settings)
        inherited = inherited if perception is None else Inheritance(perception=perception)
        group = Group(entries, slots, rivals, inherited)
        steps = group.steps(partial(new_trainer, sweep, base, capture))
        run_resumable(title, sum(entry.hparams.rollouts for entry in entries), steps)


def _slot_count(trials: int, most: int) -> int:
    """Return the fewest slots that divide among the devices and need no more rounds than `most`."""
    devices = min(jax.local_device_count(), trials, most)
    rounds = -(-trials // (most - most % devices))
    return devices * -(-trials // (rounds * devices))


@dataclass(frozen=True)
class QueuedTrial:
    trial: SweepTrial
    hparams: Hyperparameters
    eval_world: World


@dataclass
class Slot:
    trial: SweepTrial
    log: TrainingLog
    ended: bool = False


class Group:
    """Trials whose arrays have the same shapes, and so share a compiled program."""

    def __init__(
        self,
        entries: list[QueuedTrial],
        slots: int,
        rivals: list[SweepTrial],
        inherited: Inheritance | None,
    ) -> None:
        self._waiting, self._world = list(entries), entries[0].eval_world
        self._slot_count, self._rivals = slots, rivals
        self._mesh = trials_mesh(min(slots, jax.local_device_count()))
        self._slots: list[Slot] = []
        self._inherited = inherited
        self._rollouts, self._stopped = 0, stopped_settings(rivals)

    def steps(self, trainer_of: Callable[..., Trainer]) -> Iterator[LoopStep]:
        carried: list[Training] = []
        while self._fill_slots():
            all_hparams = [slot.log.hparams for slot in self._slots]
            all_hparams += all_hparams[:1] * (self._slot_count - len(all_hparams))
            carried = yield from self._run(
                trainer_of(self._world, all_hparams, self._mesh), carried
            )

    def _fill_slots(self) -> bool:
        self._slots = [slot for slot in self._slots if not slot.ended]
        while self._waiting and len(self._slots) < self._slot_count:
            entry = self._waiting.pop(0)
            trial = entry.trial
            if trial.setting in self._stopped and not trial.run.unfinished(Stage.AGENT).exists():
                self._rollouts += entry.hparams.rollouts
                continue
            trial.create()
            log = TrainingLog(trial.run, trial.settings, entry.hparams, entry.eval_world)
            self._rollouts += log.done
            self._slots.append(Slot(trial, log))
        return bool(self._slots)

    def _run(
        self, trainer: Trainer, carried: list[Training]
    ) -> Generator[LoopStep, None, list[Training]]:
        """Train until a waiting trial can have a slot. Return the states of unfinished trials."""
        training, slots, compiled = self._initial_state(trainer, carried), self._slots, False
        last_finite = training.learner.agent
        while True:
            finished = [
                n for n, slot in self._active() if slot.log.done == slot.log.hparams.rollouts
            ]
            self._end(finished, "finished", last_finite)
            stopped = [n for n, slot in self._active() if slot.trial.setting in self._stopped]
            self._end(stopped, "stopped", last_finite)
            if not self._active() or (self._waiting and len(self._active()) < len(slots)):
                whole = gathered(training) if self._active() else None
                return [jax.tree.map(np.copy, _select(whole, index)) for index, _ in self._active()]
            done = np.resize([slot.log.done for slot in slots], self._slot_count)
            began = time.perf_counter()
            training, arrays = trainer.step(training, done)
            arrays = gathered(arrays)
            seconds = time.perf_counter() - began if compiled else None
            self._log_rollout(arrays, seconds, training.learner.agent, last_finite)
            last_finite, compiled = training.learner.agent, True
            yield LoopStep(self._rollouts, partial(self._save, training))

    def _save(self, training: Training) -> None:
        whole = gathered(training)
        for index, slot in self._active():
            slot.log.save(_select(whole, index))

    def _initial_state(self, trainer: Trainer, carried: list[Training]) -> Training:
        """Return the state of all slots: new, carried over, or restored from a checkpoint."""
        training = trainer.start(self._inherited)
        if not any(slot.log.done for slot in self._slots):
            return training
        whole = jax.tree.map(np.array, training)
        del training
        for index, slot in enumerate(self._slots):
            if slot.log.done:
                place = _select(whole, index)
                state = carried.pop(0) if carried else slot.log.restore(place)
                jax.tree.map(np.copyto, place, state)
        return trainer.placed(whole)

    def _log_rollout(
        self, arrays: Any, seconds: float | None, agents: Agent, before: Agent
    ) -> None:
        evaluated = []
        for index, slot in self._active():
            metrics = {name: float(values[index]) for name, values in arrays.items()}
            if not are_finite(metrics):
                self._end([index], "diverged", before)
                continue
            self._rollouts += 1
            agent: Callable[[], Agent] = partial(_select, agents, index)
            if slot.log.note(metrics, seconds, agent):
                evaluated.append(slot)
        if evaluated and self._rivals:
            self._stopped |= stopped_settings(self._rivals)
            for slot in evaluated:
                if is_poor(slot.trial, slot.log.steps, self._rivals):
                    self._stopped.add(slot.trial.setting)

    def _end(self, indices: list[int], ending: Ending, agents: Agent) -> None:
        slots = [self._slots[index] for index in indices]
        kept = [
            slot.log.save_best(_select(agents, index), _episodes(slot, ending))
            for index, slot in zip(indices, slots, strict=True)
        ]
        # One trial's pictures are drawn while the other's episodes run.
        with ThreadPoolExecutor(2) as pool:
            scores = pool.map(partial(_score, ending), slots, [agent for agent, _ in kept])
            for slot, (_, kept_steps), score in zip(slots, kept, scores, strict=True):
                log = slot.log
                if ending != "finished":
                    say(f"  {log.run.path.name} {ending} after {log.steps:,} steps.")
                log.run.evaluation.write(score)
                log.finish(ending, kept_steps)
                slot.ended = True
                self._rollouts += log.hparams.rollouts - log.done

    def _active(self) -> list[tuple[int, Slot]]:
        return [(index, slot) for index, slot in enumerate(self._slots) if not slot.ended]


def _episodes(slot: Slot, ending: Ending) -> int:
    wanted = slot.trial.settings.evaluation_episodes
    return wanted if ending == "finished" else min(wanted, periodic.EPISODES)


def _score(ending: Ending, slot: Slot, agent: Agent) -> SimulatedEvaluation:
    world = slot.log.periodic.world
    heat_map = slot.log.run.path / "evaluation.png" if ending == "finished" else None
    return score_actor(world, actor_for(agent, world), _episodes(slot, ending), SEED, heat_map)


def _select(tree: Any, index: int) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf)[index, ...], tree)
