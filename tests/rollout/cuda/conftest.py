import pytest
import tested_backend


@pytest.fixture(autouse=True)
def _simulator_unless_a_gpu_is_asked_for(monkeypatch):
    if not tested_backend.IS_CUDA:
        monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
