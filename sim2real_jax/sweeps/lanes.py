"""Training a sweep's members side by side. When one ends, the next takes its lane."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import Any

import jax
import numpy as np

from deploy.capture import Capture
from envs_mjx.world import World
from nets.agent import Agent
from sim2real_jax import interim
from sim2real_jax.capacity import runs_at_once
from sim2real_jax.evaluation_pictures import save_pictures
from sim2real_jax.judging import SEED
from sim2real_jax.progress import Advance, say, stage
from sim2real_jax.run_agent import inheritance
from sim2real_jax.run_folder import RunFolder
from sim2real_jax.settings import Settings
from sim2real_jax.stages.tracking_world import new_trainer, policy_world
from sim2real_jax.sweeps.members import Member
from sim2real_jax.sweeps.stopping import is_poor, stopped_settings
from sim2real_jax.trainee import Ending, Trainee, are_finite
from sim2real_jax.unfinished import Pace
from train.devices import gathered, members_mesh
from train.evaluate import play
from train.policy import actor_for
from train.trainer import Recipe, Trainer, Training


def train_members(
    sweep: RunFolder,
    base: Settings,
    capture: Capture | None,
    own: list[Member],
    rivals: list[Member],
    at_once: int | None,
) -> None:
    """A member is stopped early if it is poor beside the `rivals`, of which there may be none."""

    @cache
    def shared(image_size: int, shadows: bool, target_size: float) -> World:
        task = replace(base.task, target_size=target_size)
        return policy_world(sweep, replace(base, image_size=image_size, shadows=shadows, task=task))

    groups = defaultdict(list)
    for member in (each for each in own if not each.run.has("agent")):
        settings = member.settings
        sized = settings if settings.tracks else base  # Perception's patches suit the target.
        world = shared(settings.image_size, settings.shadows, sized.task.target_size)
        # Each is scored under the base's randomization, or the easiest ranges would win.
        judged = world.replace(task=world.task.replace(settings=settings.task))
        trained = judged.randomized(settings.randomization)
        recipe = Recipe.of(trained, settings.network, settings.a2c, settings.steps, settings.seed)
        groups[jax.tree.structure((judged, recipe)), sized.task.target_size].append(
            Entry(member, recipe, judged)
        )
    for number, entries in enumerate(groups.values(), 1):
        lanes = _lane_count(len(entries), at_once or runs_at_once(entries[0].recipe))
        title = f"Training {len(entries)} runs, {min(lanes, len(entries))} at once"
        title = "Training 1 run" if len(entries) == 1 else title
        title += f" (group {number} of {len(groups)})" * (len(groups) > 1)
        with stage(title, sum(entry.recipe.rollouts for entry in entries)) as advance:
            trainer_of = partial(new_trainer, sweep, base, capture)
            Group(entries, lanes, rivals, advance).train(trainer_of)


def _lane_count(members: int, most: int) -> int:
    """The fewest that need no more turns than `most` would, and that the devices share evenly."""
    devices = min(jax.local_device_count(), members, most)
    turns = -(-members // (most - most % devices))
    return devices * -(-members // (turns * devices))


@dataclass(frozen=True)
class Entry:
    member: Member
    recipe: Recipe
    judged: World


@dataclass
class Seat:
    member: Member
    trainee: Trainee
    ended: bool = False


class Group:
    """Members whose arrays have the same shapes."""

    def __init__(
        self, entries: list[Entry], lanes: int, rivals: list[Member], advance: Advance
    ) -> None:
        self._waiting, self._world = list(entries), entries[0].judged
        self._lanes, self._rivals, self._advance = lanes, rivals, advance
        self._mesh = members_mesh(min(lanes, jax.local_device_count()))
        self._seats: list[Seat] = []
        first = entries[0].member
        self._inherited = inheritance(first.sweep, self._world, first.settings)
        self._pace, self._rollouts, self._stopped = Pace(), 0, stopped_settings(rivals)

    def train(self, trainer_of: Callable[..., Trainer]) -> None:
        carried: list[Training] = []
        while self._fill_seats():
            recipes = [seat.trainee.recipe for seat in self._seats]
            recipes += recipes[:1] * (self._lanes - len(recipes))
            carried = self._run(trainer_of(self._world, recipes, self._mesh), carried)

    def _fill_seats(self) -> bool:
        self._seats = [seat for seat in self._seats if not seat.ended]
        while self._waiting and len(self._seats) < self._lanes:
            entry = self._waiting.pop(0)
            member = entry.member
            if member.setting in self._stopped and not member.run.has("unfinished/agent"):
                self._rollouts += entry.recipe.rollouts
                continue
            member.create()
            trainee = Trainee(member.run, member.settings, entry.recipe, entry.judged)
            self._rollouts += trainee.done
            self._seats.append(Seat(member, trainee))
        return bool(self._seats)

    def _run(self, trainer: Trainer, carried: list[Training]) -> list[Training]:
        """Until a lane is free for a waiting member. Gives the states of those that go on."""
        training, seats, warm = self._begun(trainer, carried), self._seats, False
        good = training.learner.agent
        while True:
            for lane, seat in self._active():
                if seat.trainee.done == seat.trainee.recipe.rollouts:
                    self._end(seat, "finished", _lane(good, lane))
                elif seat.member.setting in self._stopped:
                    self._end(seat, "stopped", _lane(good, lane))
            if not self._active() or (self._waiting and len(self._active()) < len(seats)):
                whole = gathered(training) if self._active() else None
                return [jax.tree.map(np.copy, _lane(whole, lane)) for lane, _ in self._active()]
            done = np.resize([seat.trainee.done for seat in seats], self._lanes)
            began = time.perf_counter()
            training, arrays = trainer.step(training, done)
            arrays = gathered(arrays)
            seconds = time.perf_counter() - began if warm else None
            self._note(arrays, seconds, training.learner.agent, good)
            good, warm = training.learner.agent, True
            if self._pace.is_due:
                self._save(training)

    def _save(self, training: Training) -> None:
        with self._pace.saving():
            whole = gathered(training)
            for lane, seat in self._active():
                seat.trainee.save(_lane(whole, lane))

    def _begun(self, trainer: Trainer, carried: list[Training]) -> Training:
        training = trainer.start(self._inherited)
        if not any(seat.trainee.done for seat in self._seats):
            return training
        whole = jax.tree.map(np.array, training)
        del training
        for lane, seat in enumerate(self._seats):
            if seat.trainee.done:
                place = _lane(whole, lane)
                state = carried.pop(0) if carried else seat.trainee.resumed(place)
                jax.tree.map(np.copyto, place, state)
        return trainer.placed(whole)

    def _note(self, arrays: Any, seconds: float | None, agents: Agent, before: Agent) -> None:
        tried = []
        for lane, seat in self._active():
            figures = {name: float(values[lane]) for name, values in arrays.items()}
            if not are_finite(figures):
                self._end(seat, "diverged", _lane(before, lane))
                continue
            self._rollouts += 1
            agent: Callable[[], Agent] = partial(_lane, agents, lane)
            if seat.trainee.note(figures, seconds, agent):
                tried.append(seat)
        if tried and self._rivals:
            self._stopped |= stopped_settings(self._rivals)
            for seat in tried:
                if is_poor(seat.member, seat.trainee.steps, self._rivals):
                    self._stopped.add(seat.member.setting)
        self._advance(self._rollouts, "")

    def _end(self, seat: Seat, ending: Ending, last: Agent) -> None:
        trainee, settings = seat.trainee, seat.member.settings
        episodes = settings.evaluation_episodes
        if ending != "finished":
            episodes = min(episodes, interim.EPISODES)
            say(f"  {trainee.run.path.name} {ending} after {trainee.steps:,} steps.")
        agent, kept_steps = trainee.keep(last, episodes)
        world = trainee.interim.world
        played = play(world, actor_for(agent, world), episodes, SEED, film=ending == "finished")
        if ending == "finished":
            save_pictures(trainee.run.path / "evaluation.png", world, played)
        trainee.run.write("evaluation", asdict(played.scores()))
        trainee.finish(ending, kept_steps)
        seat.ended = True
        self._rollouts += trainee.recipe.rollouts - trainee.done

    def _active(self) -> list[tuple[int, Seat]]:
        return [(lane, seat) for lane, seat in enumerate(self._seats) if not seat.ended]


def _lane(tree: Any, lane: int) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf)[lane, ...], tree)
