import av
import numpy as np
import pytest
import torch
from helpers import draw, sky

from uav_perception.datatypes import FEATURES
from uav_perception.detection.heatmap import read_boxes
from uav_perception.inference.selection import open_cpu
from uav_perception.models.catalogue import ARCHITECTURES
from uav_perception.models.namer import PICTURE_VALUES
from uav_perception.training.export import export_model
from uav_perception.training.finder_data import PATCH
from uav_perception.training.finder_training import target_maps

INPUTS = {
    "finder": np.random.default_rng(0).integers(0, 255, (2, 1, 96, 160), np.uint8),
    "namer": np.random.default_rng(0).random((3, PICTURE_VALUES + FEATURES), np.float32),
}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_an_exported_net_matches_torch(name, tmp_path):
    net, given = ARCHITECTURES[name](), torch.from_numpy(INPUTS[name])
    net(given)  # gives the batch norms statistics
    export_model(net, tmp_path / "net.onnx")
    exported = open_cpu(tmp_path / "net.onnx", name, "onnxruntime", 1).run(INPUTS[name])
    np.testing.assert_allclose(exported, net.eval()(given).detach(), atol=1e-4)


def test_training_targets_read_back_as_their_boxes():
    boxes = np.array([[20.3, 30.9, 14, 9, 1], [90, 100, 70, 40, 1]])
    maps = target_maps(boxes)
    found, _ = read_boxes(np.concatenate([20 * maps[:1] - 14, maps[1:5]]), PATCH, PATCH)
    np.testing.assert_allclose(sorted(found.tolist()), boxes[:, :4], atol=1e-3)


def test_one_command_trains_a_model_that_runs_and_never_opens_val(command, tmp_path):
    (tmp_path / "clips.csv").write_text("clip,split\nV_DRONE_1,train\nV_BIRD_1,val\n")
    for folder in ("gt", "Video_V"):
        (tmp_path / folder).mkdir()
    (tmp_path / "gt/V_DRONE_1.txt").write_text(
        "".join(f"{n},1,{85 + n},90,30,20,1,1,1\n" for n in range(1, 21))
    )
    with av.open(video := tmp_path / "Video_V/V_DRONE_1.mp4", "w") as out:
        stream = out.add_stream("libx264", 30, width=320, height=256)
        for n in range(20):
            out.mux(stream.encode(av.VideoFrame.from_ndarray(draw(sky(), (100 + n, 100)), "gray")))
        out.mux(stream.encode(None))
    train = ("train", "--data", tmp_path, "--minutes", 0.05, "--out", tmp_path / "model")
    assert command(*train)[0] == 0
    assert (
        command(
            "run",
            "--rgb",
            video,
            "--model",
            tmp_path / "model/model.onnx",
            "--out",
            tmp_path / "out",
        )[0]
        == 0
    )
    assert "earlier model" in command(*train)[2]
