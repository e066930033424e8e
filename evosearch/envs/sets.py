"""The envs of a run's three sets of episodes, checked against each other."""

from evosearch.core.seeds import EpisodeSet
from evosearch.envs.description import EnvInfo, describe
from evosearch.errors import UserError
from evosearch.policies.fit import misfits
from evosearch.settings.run import Settings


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
