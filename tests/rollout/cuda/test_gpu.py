"""Faults of a GPU, against a mock of its driver."""

from types import SimpleNamespace

import pytest

from evosearch.errors import MachineError
from evosearch.rollout.cuda import device, ptx

driver = pytest.importorskip("cuda.bindings.driver")
Status, Mode = driver.CUresult, driver.CUcomputemode


@pytest.fixture
def mock(monkeypatch):
    """`failing` maps a function's name to the status that it gives."""
    from evosearch.rollout.cuda.gpu import Gpu

    mock = SimpleNamespace(calls=[], failing={}, mode=Mode.CU_COMPUTEMODE_DEFAULT)

    def function(name):
        def call(*arguments):
            mock.calls.append(name)
            asks_mode = "COMPUTE_MODE" in getattr(next(iter(arguments), None), "name", "")
            return mock.failing.get(name, Status.CUDA_SUCCESS), int(mock.mode) if asks_mode else 9

        call.__name__ = name
        return call

    for name in dir(driver):
        if name.startswith("cu") and name[2].isupper():
            monkeypatch.setattr(driver, name, function(name))
    monkeypatch.setattr(ptx, "ptx_of", lambda _: "code")
    mock.gpu = Gpu()
    monkeypatch.setattr(device, "find_device", lambda: mock.gpu)
    return mock


def test_an_exclusive_gpu_gets_one_process_and_asking_does_not_take_it(mock):
    assert device.gpu_processes() == 2
    mock.mode = Mode.CU_COMPUTEMODE_EXCLUSIVE_PROCESS
    assert device.gpu_processes() == 1
    assert not [name for name in mock.calls if "Ctx" in name]


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        (Status.CUDA_ERROR_DEVICE_UNAVAILABLE, "another has it"),
        (Status.CUDA_ERROR_OUT_OF_MEMORY, "memory is full"),
        (Status.CUDA_ERROR_ECC_UNCORRECTABLE, "ECC_UNCORRECTABLE"),
    ],
)
def test_a_gpu_that_refuses_is_the_machines_fault_and_is_asked_again(mock, status, cause):
    mock.failing["cuDevicePrimaryCtxRetain"] = status
    with pytest.raises(MachineError, match=cause):
        mock.gpu.launch_bytes()
    mock.failing.clear()
    assert mock.gpu.launch_bytes() > 0


def test_a_context_is_not_used_after_a_failed_launch(mock):
    kernel = mock.gpu.load(None)
    mock.failing["cuStreamSynchronize"] = Status.CUDA_ERROR_LAUNCH_FAILED
    with pytest.raises(MachineError, match="LAUNCH_FAILED"):
        kernel(1, [])
    mock.calls.clear()
    with pytest.raises(MachineError, match="LAUNCH_FAILED"):
        mock.gpu.reserve(8)
    assert not mock.calls
