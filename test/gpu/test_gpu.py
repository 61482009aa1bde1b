"""What needs a real GPU. `make gpu` runs it."""

import numpy as np
import pytest
import torch
from overfitting import DETECTORS, assert_same_finds, overfitted, shots

from uav_perception.detection.finder import Shot
from uav_perception.detection.opening import open_finder, open_on_cpu, open_on_gpu
from uav_perception.sitefile.schema import Inference

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.fixture(params=["cuda", "tensorrt"])
def backend(request):
    if request.param == "tensorrt":
        pytest.importorskip("tensorrt")
    return request.param


@pytest.mark.parametrize("name", DETECTORS)
def test_a_net_trained_on_the_gpu_agrees_with_the_cpu_within_fp16(name, backend):
    path = overfitted(name, "cuda")[1]
    cpu = open_on_cpu(path, Inference(backend="onnxruntime"))
    gpu = open_on_gpu(path, cpu.card, backend)
    for batch in (shots(name), shots(name)[::-1]):  # the graph must follow new pictures
        assert_same_finds(gpu.find(batch), cpu.find(batch), pixels=0.5, score=0.03)


def test_the_shipped_model_passes_its_check_and_takes_odd_sizes(backend):
    gpu, grey = open_finder(Inference(backend=backend)), shots("finder")[0].picture
    cpu = open_finder(Inference(backend="onnxruntime"))
    batch = [Shot("rgb", np.ascontiguousarray(grey[:101, :150])), Shot("ir", grey)]
    assert gpu.name.startswith(backend)
    assert_same_finds(gpu.find(batch), cpu.find(batch), pixels=2, score=0.1)
