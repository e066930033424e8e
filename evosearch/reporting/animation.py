"""A small looping picture of a policy at work."""

import io
import logging
import math

from PIL import Image

from evosearch.core.seeds import derive
from evosearch.envs.description import describe
from evosearch.reporting import video
from evosearch.results.training import Result

_log = logging.getLogger(__name__)

_MOST_STEPS = 400
_MOST_FRAMES = 100
_SIZE = (420, 280)
_MILLISECONDS_PER_STEP = 20


def names_own_code(result: Result) -> bool:
    """Whether playing an episode would import or call anything that the config points to."""
    env, policy = result.settings.env, result.policy.settings
    return bool(env.factory or env.wrappers or ":" in (env.id or "") or policy.target)


def animate(result: Result) -> bytes | None:
    """The start of one episode as WebP, or None where the env does not render."""
    env = result.settings.env
    seed = derive(result.settings.seed, "animation")
    try:
        steps = min(describe(env).max_steps, _MOST_STEPS)
        stride = math.ceil(steps / _MOST_FRAMES)
        frames = video.frames(
            env.replace({"max_episode_steps": steps}), result.policy, seed, stride
        )
    except Exception as error:  # A broken renderer must not cost a finished search its report.
        _log.warning("The report has no animation: %s", error)
        return None
    if not frames:
        return None
    first, *rest = pictures = [Image.fromarray(frame) for frame in frames]
    for picture in pictures:
        picture.thumbnail(_SIZE, Image.Resampling.BILINEAR)
    buffer = io.BytesIO()
    first.save(
        buffer,
        "webp",
        save_all=True,
        append_images=rest,
        duration=_MILLISECONDS_PER_STEP * stride,
        method=0,
    )
    return buffer.getvalue()
