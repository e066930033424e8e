"""A policy's episode as pictures, on a machine with or without a display."""

import io
import logging
import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evosearch.core.secrets import redact
from evosearch.core.seeds import EpisodeSet, derive, reset_seed
from evosearch.envs.contract import Contract
from evosearch.envs.description import describe
from evosearch.envs.making import Env, make_env
from evosearch.envs.masks import Masks
from evosearch.errors import UserError
from evosearch.policies.network import build_network
from evosearch.policies.saved import SavedPolicy
from evosearch.results.training import Result
from evosearch.rollout.gymnasium.actors import make_actor
from evosearch.settings.env import EnvSettings

Frame = NDArray[np.uint8]
"""(height, width, 3)"""

_SUFFIXES = (".mp4", ".gif")
_OFF_SCREEN = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "MUJOCO_GL": "egl"}
_ANIMATION_STEPS, _ANIMATION_FRAMES, _ANIMATION_SIDE = 400, 100, 360
_FPS = 50

_log = logging.getLogger(__name__)


def frames(
    env: EnvSettings, policy: SavedPolicy, seed: int, every: int = 1, max_steps: int | None = None
) -> list[Frame]:
    """The start, every `every`-th step and the end of one episode. Empty if it cannot render."""
    max_steps = describe(env).max_steps if max_steps is None else max_steps
    try:
        game = make_env(env, "rgb_array")
    except (TypeError, UserError) as error:
        if "'render_mode'" not in str(error):  # which a factory passed on to an env without it
            raise
        return []
    with _off_screen(), closing(game):
        network = build_network(
            policy.settings, game.observation_space, game.action_space, policy.seed
        )
        weights, normaliser = network.load(policy)
        actor = make_actor(network)
        contract, masks = Contract(game.observation_space), Masks(game, env.action_masks)
        observation = contract.reset(game, reset_seed(seed))
        pictures = _first_picture(game, env.name)
        if not pictures:
            return []
        with actor.playing():
            act = actor.start(weights[None], np.zeros(1, np.int64), normaliser)
            for step in range(1, max_steps + 1):
                mask = masks.as_batch(contract.info, step - 1)
                [action] = act(np.array([observation], np.float32), [0], mask)
                observation, _, ended = contract.step(game.step(action), step)
                if ended or step == max_steps or step % every == 0:
                    pictures.append(np.array(game.render(), np.uint8))
                if ended:
                    break
        return pictures


def check_path(path: str | Path) -> None:
    """Lets a caller refuse a bad name before it plays any episode."""
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise UserError(f"{path}: a video's name must end in {' or '.join(_SUFFIXES)}.")


def write_video(frames: Sequence[Frame], path: str | Path, fps: float = _FPS) -> None:
    import imageio.v2 as imageio

    check_path(path)
    if not frames:
        raise UserError("There is no video: the env does not render with render_mode='rgb_array'.")
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".gif":
        imageio.mimwrite(path, list(frames), duration=1000 / fps, loop=0)
        return
    height, width = frames[0].shape[:2]
    padding = (0, height % 2), (0, width % 2), (0, 0)  # H.264 needs even sides
    with imageio.get_writer(path, fps=fps, macro_block_size=2) as writer:
        for frame in frames:
            writer.append_data(np.pad(frame, padding, mode="edge"))


def animate(result: Result) -> bytes | None:
    """The start of one episode as a small looping WebP, or None where the env does not render."""
    from PIL import Image

    env, seed = result.settings.env_of(EpisodeSet.TEST), derive(result.settings.seed, "animation")
    try:
        steps = min(describe(env).max_steps, _ANIMATION_STEPS)
        stride = math.ceil(steps / _ANIMATION_FRAMES)
        shown = frames(env, result.policy, seed, stride, steps)
    except Exception as error:  # A broken renderer must not cost a finished search its report.
        _log.warning("The report has no animation: %s", redact(str(error)))
        return None
    if not shown:
        return None
    factor = math.ceil(max(shown[0].shape) / _ANIMATION_SIDE)  # A whole factor is much the fastest.
    first, *rest = (Image.fromarray(frame).reduce(factor) for frame in shown)
    buffer, duration = io.BytesIO(), 1000 * stride // _FPS
    first.save(buffer, "webp", save_all=True, append_images=rest, duration=duration, method=0)
    return buffer.getvalue()


@contextmanager
def _off_screen() -> Iterator[None]:
    """Only for a while: a worker that inherited MUJOCO_GL would need EGL just to import MuJoCo."""
    headless = sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    added = _OFF_SCREEN.keys() - os.environ.keys() if headless else set()
    os.environ.update({name: _OFF_SCREEN[name] for name in added})
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _first_picture(game: Env, name: str) -> list[Frame]:
    try:
        picture: Any = game.render()
    except NotImplementedError:
        return []
    except Exception as error:  # such as MuJoCo without OpenGL, which must not cost a report
        _log.warning("%s cannot render here: %s: %s", name, type(error).__name__, error)
        return []
    return [np.array(picture, np.uint8)] if np.ndim(picture) == 3 else []
