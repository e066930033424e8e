import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from own_networks import Conv, Leaky, Parts, Plain
from safetensors.numpy import save_file
from torch import nn

from evosearch.config.compose import compose
from evosearch.errors import UserError
from evosearch.policies.layers import Gru
from evosearch.policies.network import build_network
from evosearch.policies.normaliser import Normaliser
from evosearch.policies.saved import SavedPolicy
from evosearch.policies.torch_policy import to_module
from evosearch.settings.run import PolicySettings

VECTOR, IMAGE = spaces.Box(-1, 1, (3,)), spaces.Box(0, 255, (1, 5, 5), np.uint8)
TORQUES = spaces.Box(-2, 2, (2,))


def network(policy, observations=VECTOR, actions=TORQUES, seed=0, **keys):
    named = {"name": policy} if isinstance(policy, str) else {"name": "module", "_target_": policy}
    return build_network(PolicySettings.parse(named | keys), observations, actions, seed)


def trained(net):
    draw = np.random.default_rng(0).standard_normal
    mean, scale = draw((2, net.observation_size), np.float32) / 50
    return net.save(draw(net.size, np.float32) / 3, Normaliser(mean, scale + 0.5))


def test_mlp_starts_at_fan_in_scale_with_zero_biases_and_outputs():
    net = network("mlp", spaces.Box(-1, 1, (100,)), hidden=[400, 50])
    layers = to_module(net.save(net.initial_weights(1), Normaliser.identity(100))).scorer.network
    assert layers[0].weight.std().item() == pytest.approx(0.1, rel=0.02)
    assert layers[2].weight.std().item() == pytest.approx(0.05, rel=0.02)
    assert not any(part.any() for part in (layers[0].bias, layers[2].bias, *layers[4].parameters()))
    assert (net.initial_weights(1) != net.initial_weights(2)).any()


MIXED = spaces.Dict(
    day=spaces.Discrete(7), level=spaces.Box(0, 1, (2,)), switches=spaces.MultiDiscrete([4, 9])
)


def first_layer(net, weights):
    saved = net.save(weights, Normaliser.identity(net.observation_size))
    return to_module(saved).scorer.network[0].weight.detach().numpy()


def test_a_choice_starts_unused_and_moves_as_far_as_one_measurement():
    net, train = network("mlp", MIXED, hidden=[3]), compose().train
    start, steps = (first_layer(net, w) for w in (net.initial_weights(0, train), net.units(train)))
    nothing = {"day": 0, "level": np.zeros(2, np.float32), "switches": np.array([0, 0])}
    is_level = spaces.flatten(MIXED, nothing | {"level": np.ones(2, np.float32)}) > spaces.flatten(
        MIXED, nothing
    )
    np.testing.assert_array_equal(start != 0, np.tile(is_level, (3, 1)))
    np.testing.assert_allclose(np.add.reduceat(steps**2, [0, 7, 8, 9, 13], axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("space", "override"),
    [
        (spaces.Tuple([spaces.Discrete(5), spaces.Discrete(3)]), "train.scale_choices=true"),
        (MIXED, "train.scale_choices=false"),
    ],
)
def test_choices_are_plain_inputs_if_they_are_all_there_is_or_if_asked(space, override):
    net, train = network("mlp", space, hidden=[3]), compose(override).train
    assert first_layer(net, net.initial_weights(0, train)).all()
    assert (first_layer(net, net.units(train)) == 1).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint64])
def test_choices_may_be_of_any_integer_type(dtype):
    choices = spaces.MultiDiscrete([[4], [1]], dtype=dtype), spaces.Discrete(4, dtype=dtype)
    net = network("linear", spaces.Tuple([*choices, spaces.Box(0, 1, (1,))]))
    assert net.units(compose("train.action_scale=1").train)[:10].tolist() == [*[0.5] * 4, 1] * 2


def test_gru_equals_torchs_own():
    ours, theirs = Gru(3, [4, 4], 2), nn.GRU(3, 4, num_layers=2)
    for cell, (w_ih, w_hh, b_ih, b_hh) in zip(ours.cells, theirs.all_weights, strict=True):
        cell.from_input.weight, cell.from_input.bias = w_ih, b_ih
        cell.from_state.weight, cell.from_state.bias = w_hh, b_hh
    sequence, state = torch.linspace(-2, 2, 15).reshape(5, 1, 3), ours.initial_state()[None]
    for inputs in sequence:
        _, state = ours(inputs, state)
    torch.testing.assert_close(state.flatten(), theirs(sequence)[1].flatten())


def test_a_module_keeps_its_initialisation_and_only_its_trainable_weights_evolve():
    net = network(Conv, IMAGE, channels=3)
    torch.manual_seed(5)
    reference = Conv(IMAGE, TORQUES, 3).eval()
    reference(torch.zeros(1, 1, 5, 5))
    expected = nn.utils.parameters_to_vector(reference.head.parameters())
    np.testing.assert_array_equal(net.initial_weights(5), expected.detach())


def test_building_and_loading_leave_global_generators_and_threads_alone():
    def states():
        numbers = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        return numbers, random.getstate(), torch.get_num_threads()

    before = states()
    for net in (network(Conv, IMAGE), network("gru", hidden=[2]), network("linear")):
        net.initial_weights(1)
        to_module(trained(net))
    assert states() == before


def test_frozen_weights_follow_the_seed_and_travel_with_the_policy(tmp_path):
    first, other = network(Conv, IMAGE, seed=1), network(Conv, IMAGE, seed=2)
    assert trained(first).sha256 == trained(network(Conv, IMAGE, seed=1)).sha256
    assert trained(first).sha256 != trained(other).sha256
    saved = trained(first)
    saved.frozen["gain"] = np.array(1e-3, np.float32)  # as if pretrained
    saved.write(tmp_path / "p")
    adopted = other.save(*other.load(SavedPolicy.read(tmp_path / "p")))
    assert adopted.sha256 == saved.sha256
    module = to_module(adopted).scorer.network
    assert module.gain == 1e-3
    assert torch.equal(module.offset, first.scorer().network.offset)


def test_nested_observations_reach_a_module_as_their_parts():
    rest = spaces.Tuple([spaces.Discrete(3, start=1), spaces.MultiBinary(2)])
    space = spaces.Dict({"grid": spaces.Box(0, 1, (2, 2)), "rest": rest}, seed=0)
    observation = space.sample()
    parts, flat = network(Parts, space), network("linear", space)
    np.testing.assert_array_equal(
        to_module(trained(parts)).act(observation), to_module(trained(flat)).act(observation)
    )


@pytest.mark.parametrize(
    ("target", "keys", "message"),
    [
        (Plain, {"width": 3}, "unexpected keyword argument 'width'"),
        (lambda o, a: nn.Linear(3, 5), {}, "gives 5 scores .* needs 2"),
        (lambda o, a: nn.Linear(4, 2), {}, r"observations of shape \(1, 3\)"),
        (lambda o, a: nn.Linear(3, 2).requires_grad_(False), {}, "none can evolve"),
        (lambda o, a: 3, {}, "must return a torch.nn.Module"),
        (Leaky, {}, "two different outputs"),
        (None, {"_target_": "own_networks:Missing"}, "policy._target_: cannot import"),
    ],
)
def test_a_module_that_cannot_work_is_refused(target, keys, message):
    with pytest.raises(UserError, match=message):
        network(target, **keys)


@pytest.mark.parametrize(
    "keys",
    [{"hidden": [5]}, {"activation": "relu"}, {"actions": spaces.Discrete(2)}],
)
def test_weights_that_would_mean_something_else_are_refused(keys):
    with pytest.raises(UserError, match="does not fit"):
        network("mlp", **{"hidden": [4]} | keys).load(trained(network("mlp", hidden=[4])))


def test_the_file_holds_every_space(tmp_path):
    parts = [
        ("z", spaces.Box(np.float32([-np.inf, 0]), np.float32([0.1, np.inf]))),
        ("a", spaces.Tuple([IMAGE, spaces.MultiBinary([2, 2]), spaces.MultiBinary(2)])),
        ("m", spaces.OneOf([spaces.Discrete(2, start=4), spaces.MultiDiscrete([2, 3])])),
        ("t", spaces.Text(3, charset="cab")),
    ]
    space = spaces.Dict(parts, seed=0)
    saved = trained(network("gru", space, hidden=[2]))
    saved.write(tmp_path / "p")
    read = SavedPolicy.read(tmp_path / "p")
    assert (read.observation_space, read.settings) == (space, saved.settings)
    observation = space.sample()
    np.testing.assert_array_equal(
        to_module(read).act(observation), to_module(saved).act(observation)
    )


def test_other_files_are_refused(tmp_path):
    (tmp_path / "text").write_text("weights")
    save_file({"weights": np.zeros(2)}, tmp_path / "foreign")
    for name in ("text", "foreign", "absent", "."):
        with pytest.raises(UserError, match="cannot be read"):
            SavedPolicy.read(tmp_path / name)


def test_reading_a_policy_imports_neither_torch_nor_its_target(tmp_path):
    trained(network(Plain)).write(tmp_path / "p")
    code = (
        "import sys, evosearch.policies.network, evosearch.rollout.gymnasium\n"
        "from evosearch.policies.saved import SavedPolicy\n"
        "assert SavedPolicy.read('p').settings.target == 'own_networks:Plain'\n"
        "assert not {'torch', 'numba', 'own_networks'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("policy", "observations", "actions", "keys"),
    [
        ("mlp", VECTOR, spaces.MultiDiscrete([2, 3], start=[1, 4]), {"hidden": [4]}),
        ("gru", VECTOR, TORQUES, {"hidden": [4]}),
        (Conv, IMAGE, spaces.Discrete(3, start=2), {}),
    ],
)
def test_an_exported_policy_acts_alike_at_any_batch_size(policy, observations, actions, keys):
    module = to_module(trained(network(policy, observations, actions, **keys)))
    example = module.example_inputs()
    shapes = [{0: torch.export.Dim("batch")}] * len(example)
    exported = torch.export.export(module, example, dynamic_shapes=shapes).module()
    observations.seed(0)
    for size in (1, 5):
        batch = np.stack([observations.sample() for _ in range(size)])
        expected = [module.reset() or module.act(observation) for observation in batch]
        answer = exported(torch.tensor(batch).float(), *module.example_inputs(size)[1:])
        np.testing.assert_allclose(answer[0] if module.recurrent else answer, expected, atol=1e-5)
        np.testing.assert_allclose(module(batch), expected, atol=1e-5)
