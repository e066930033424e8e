"""The envs of a run's three sets of episodes, checked against each other."""

from contextlib import closing

from evosearch.core.seeds import EpisodeSet
from evosearch.envs.description import EnvInfo, describe
from evosearch.envs.probe import Probe
from evosearch.errors import UserError
from evosearch.policies.fit import misfits
from evosearch.settings.env import EnvSettings
from evosearch.settings.run import Settings

_STEPS = 100


def describe_sets(settings: Settings) -> dict[EpisodeSet, EnvInfo]:
    """Refuses envs that one policy cannot play. Sets that share an env share its description."""
    envs = settings.envs
    infos = {episodes: describe(env) for episodes, env in envs.items()}
    trained = infos[EpisodeSet.TRAIN]
    for episodes, info in infos.items():
        if info is trained:
            continue
        differences = [
            *misfits(trained.observation_space, info.observation_space, "observation"),
            *misfits(trained.action_space, info.action_space, "action"),
        ]
        if differences:
            pair = settings.options_of(EpisodeSet.TRAIN), settings.options_of(episodes)
            keys = [key for options in pair for key in options.keys_in_use()]
            raise UserError(
                f"{' and '.join(keys)}: the {episodes.name.lower()} env does not fit a policy of "
                f"the training env: {'; '.join(differences[:3])}. What changes the spaces belongs "
                "in env.kwargs or env.wrappers, which all sets of episodes share."
            )
    return infos


def may_clash(first: EnvSettings, second: EnvSettings) -> bool:
    """Whether making one env may change the other, as when kwargs are kept in a global."""
    if any(describe(env).behaviour.one_at_a_time for env in (first, second)):
        return True
    return _is_disturbed(first, by=second) or _is_disturbed(second, by=first)


def _is_disturbed(env: EnvSettings, by: EnvSettings) -> bool:
    try:
        with closing(Probe(env)) as probe:
            alone = probe.play(0, _STEPS)
            with closing(Probe(by)) as other:
                other.play(1, _STEPS)
                return probe.play(0, _STEPS) != alone
    except Exception:  # If the other env was not the cause, the error comes again.
        return True
