import shutil
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch

from uav_perception.errors import InputError
from uav_perception.inference import selection
from uav_perception.inference.selection import CPU_BACKENDS, check_agreement, open_cpu, open_finder
from uav_perception.inference.torch_cuda import load_net
from uav_perception.resources import DEFAULT_MODEL

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.fixture(scope="module")
def reference():
    return open_cpu(DEFAULT_MODEL, "finder", "onnxruntime", 1)


def in_torch(dtype, spoil=lambda maps: maps):
    net = load_net(DEFAULT_MODEL)[0].to(dtype)
    return SimpleNamespace(
        name="torch", run=lambda x: spoil(net(torch.from_numpy(x).to(dtype)).float().numpy())
    )


def test_the_cpu_runtimes_and_the_gpus_half_precision_net_agree(reference):
    picture = np.random.default_rng(0).integers(100, 110, (1, 1, 64, 96), np.uint8)
    for candidate in (open_cpu(DEFAULT_MODEL, "finder", "openvino", 1), in_torch(torch.float16)):
        check_agreement(candidate, reference)
        assert candidate.run(picture).shape == (1, 5, 8, 12)


@pytest.mark.parametrize(
    "spoil", [lambda m: m * np.nan, lambda m: m * 0, lambda m: np.roll(m, 1, -1)]
)
def test_a_gpu_that_disagrees_is_not_used(monkeypatch, caplog, spoil):
    monkeypatch.setattr(selection, "_has_nvidia_driver", lambda: True)
    monkeypatch.setattr(selection, "_open_cuda", lambda _: in_torch(torch.float32, spoil))
    assert open_finder(DEFAULT_MODEL, "auto", 1).name.startswith(CPU_BACKENDS[0])
    assert "disagrees" in caplog.text
    with pytest.raises(InputError, match="disagrees"):
        open_finder(DEFAULT_MODEL, "cuda", 1)


def test_a_gpu_that_agrees_is_preferred(monkeypatch):
    monkeypatch.setattr(selection, "_has_nvidia_driver", lambda: True)
    monkeypatch.setattr(selection, "_open_cuda", lambda _: in_torch(torch.float32))
    assert open_finder(DEFAULT_MODEL, "auto", 1).name == "torch"


@needs_gpu
def test_cuda_graphs_follow_new_pictures_and_shapes(reference):
    gpu, rng = open_finder(DEFAULT_MODEL, "cuda", 1), np.random.default_rng(0)
    for shape in [(64, 96), (256, 320), (64, 96)]:
        picture = rng.integers(100, 140, (1, 1, *shape), np.uint8)
        np.testing.assert_allclose(gpu.run(picture), reference.run(picture), atol=0.2)


@pytest.mark.parametrize("runtime", CPU_BACKENDS)
def test_a_wrong_cut_off_or_newer_model_is_named(runtime, tmp_path):
    path = tmp_path / "model.onnx"
    shutil.copy(DEFAULT_MODEL.with_name("namer.onnx"), path)
    with pytest.raises(InputError, match="not a finder model"):
        open_cpu(path, "finder", runtime, 1)
    path.write_bytes(DEFAULT_MODEL.read_bytes()[:5000])
    with pytest.raises(InputError, match="not a whole ONNX model"):
        open_cpu(path, "finder", runtime, 1)
    model = onnx.load(DEFAULT_MODEL)
    onnx.helper.set_model_props(model, {"architecture": "finder", "format": "2"})
    onnx.save(model, path)
    with pytest.raises(InputError, match="upgrade"):
        open_cpu(path, "finder", runtime, 1)
