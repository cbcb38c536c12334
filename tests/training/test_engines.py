"""Both engines against the NumPy reference, against each other, and on several devices."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import reference
import torch
from conftest import ENGINES, needs_mxnet, write_store

from mtcnn.crops.store import CropStore
from mtcnn.detection.cpu import run_on_crops
from mtcnn.detection.cutting import Picture
from mtcnn.detection.plans import PackedNet
from mtcnn.kernels.processor import HAS_QUICK_BFLOAT16
from mtcnn.nets.families import DEFAULT_FAMILY, FAMILIES, FAST, PAPER
from mtcnn.nets.layers import STAGE_NAMES
from mtcnn.nets.weights import load_nets
from mtcnn.runtime.mxnet_import import import_mxnet
from mtcnn.training.engines.compiled_trunk import CompiledTrunk
from mtcnn.training.engines.torch_engine import DeviceFedEngine, TorchEngine
from mtcnn.training.goals import Objective
from mtcnn.training.graph import summarise
from mtcnn.training.loader import Block, Share
from mtcnn.training.model import Model, State
from mtcnn.training.optimiser import learning_rate
from mtcnn.training.placement import Placement
from mtcnn.training.ranks import Rank, run_on_ranks

PLAIN_LOOK = np.array([[*np.c_[np.eye(3) / 128, [-127.5 / 128] * 3].ravel(), *[0] * 7]], np.float32)


class Case:
    def __init__(self, name, kinds=None, paper_order=False, family=PAPER):
        rng, stage = np.random.default_rng(1), family.stages[name]
        if paper_order:
            stage = replace(stage, layers=tuple(replace(layer, pool_first=False) for layer in stage.layers))
        kinds = rng.integers(4, size=64) if kinds is None else np.array(kinds)
        self.model = Model(stage, name == "onet", 0.02, rates_own_box=family is FAST and name != "pnet")
        drawn = reference.random_net(name, family).parameters
        self.parameters = {
            key: np.abs(array) if "slope" in key and not paper_order else array for key, array in drawn.items()
        }
        self.parameters["head.weight"] *= 0.1
        self.crops = rng.integers(256, size=(len(kinds), stage.crop_size, stage.crop_size, 3), dtype=np.uint8)
        self.targets = rng.normal(0, 0.2, (len(kinds), 17)).astype(np.float32)
        self.targets[:, 0], self.targets[:, 15] = rng.uniform(0.4, 0.65, len(kinds)), kinds
        self.targets[kinds != 3, 5:15] = self.targets[kinds == 0, 1:5] = np.nan

    def block(self, share):
        rows = np.r_[np.arange(len(self.crops)), [-1] * (share.per_device * share.devices - len(self.crops))].astype(
            int
        )[None]
        goals = Objective(self.model, 0.7).goals(self.targets, rows, np.zeros(rows.shape, bool))
        return Block(self.crops, rows[:, share.mine].clip(0), 0 * rows[:, share.mine], goals[:, share.mine])

    def run(self, placement, rank=None, steps=1, engine_class=TorchEngine):
        """From rest, the momentum after one step is the gradient."""
        rank, state, local = rank or Rank(), State.at_rest(self.model, self.parameters), len(placement.devices)
        share = Share(len(self.crops), rank.count * local, rank.index * local, local)
        if placement.engine == "torch":
            engine = engine_class(self.model, state, PLAIN_LOOK, "cpu", torch.float32)
        else:
            engine = replace(placement, mixed_precision=False).build(self.model, state, PLAIN_LOOK, share)
        for batch in engine.stage(self.block(share)) * steps:
            engine.step(batch, 0.002)
        return engine.state(), summarise(engine.metric_sums())

    def outputs(self, parameters=None):
        return reference.forward(self.model.stage, parameters or self.parameters, reference.normalise(self.crops))[
            :, 0, 0
        ]

    def loss(self):
        return reference.loss(self.model.stage, self.outputs(), self.targets, rates_own_box=self.model.rates_own_box)


def on_cpu(engine, devices=1):
    return Placement(engine, tuple(f"cpu:{index}" for index in range(devices)))


def assert_alike(a, b, part="momentum", tolerance=1e-4):
    for name, array in getattr(a[0], part).items():
        np.testing.assert_allclose(array, getattr(b[0], part)[name], atol=tolerance, rtol=0, err_msg=name)
    assert a[1] == pytest.approx(b[1], abs=tolerance)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("pnet", {}),
        ("pnet", {"paper_order": True}),
        ("rnet", {"paper_order": True}),
        ("onet", {}),
        ("pnet", {"family": FAST}),
        ("onet", {"family": FAST}),
    ],
)
def test_losses_and_gradients_equal_the_reference(engine, name, options):
    case = Case(name, **options)
    (state, figures), (_, by_output, _) = case.run(on_cpu(engine)), case.loss()
    inputs = reference.features(case.model.stage, case.parameters, reference.normalise(case.crops))[:, 0, 0]
    np.testing.assert_allclose(state.momentum["head.weight"][:, :, 0, 0], by_output.T @ inputs, atol=1e-4)
    assert figures["BBOX_MSE"] == pytest.approx(
        np.nanmean((case.outputs()[:, 1:5] - case.targets[:, 1:5]) ** 2), rel=1e-4
    )
    for key in {"conv1.weight", "conv1.slope", "conv2.bias"} & case.parameters.keys():
        direction = state.momentum[key].astype(float) / np.linalg.norm(state.momentum[key])
        ahead, behind = (
            (by_output * case.outputs(case.parameters | {key: case.parameters[key] + step * direction})).sum()
            for step in (1e-7, -1e-7)
        )
        assert (ahead - behind) / 2e-7 == pytest.approx(np.linalg.norm(state.momentum[key]), rel=2e-3)


def test_the_torch_loss_equals_the_reference():
    case = Case("onet")
    engine = TorchEngine(case.model, State.at_rest(case.model, case.parameters), PLAIN_LOOK, "cpu", torch.float32)
    assert engine.net(*engine.stage(case.block(Share(64)))[0])[0].item() == pytest.approx(case.loss()[0], abs=1e-5)


@needs_mxnet
def test_the_symbol_has_the_reference_loss_and_only_stock_operators():
    from mtcnn.training.engines.mxnet_symbol import training_symbol

    case = Case("onet")
    engine = on_cpu("mxnet").build(case.model, State.at_rest(case.model, case.parameters), PLAIN_LOOK, Share(64))
    engine.step(engine.stage(case.block(Share(64)))[0], 0)
    assert engine.replicas[0].net.outputs[0].asnumpy().sum() == pytest.approx(case.loss()[0], abs=1e-5)
    assert not any(word in training_symbol(case.model).tojson() for word in ("out_grad", "Custom"))


@pytest.mark.parametrize("engine", ENGINES)
def test_negatives_give_the_box_and_landmark_heads_no_gradient(engine):
    case = Case("onet", kinds=[0] * 32)
    case.targets[:, 1:15] = 0.3
    state, figures = case.run(on_cpu(engine))
    assert state.momentum["head.weight"][0].any()
    assert not state.momentum["head.weight"][1:].any()
    assert not state.momentum["head.bias"][1:].any()
    assert figures["BBOX_MSE"] == figures["LANDMARK_MSE"] == 0


@pytest.mark.parametrize("engine", ENGINES)
def test_the_easiest_30_percent_give_the_class_head_no_gradient(engine):
    case = Case("pnet", kinds=[0] * 64)
    kept, before = case.loss()[2], case.run(on_cpu(engine))[0].momentum
    assert kept.sum() == 2 * 22
    # Swap every easy crop for the easiest of all: only a net that learns from them could tell.
    case.crops[~kept] = case.crops[case.outputs()[:, 0].argmin()]
    np.testing.assert_allclose(case.run(on_cpu(engine))[0].momentum["head.weight"], before["head.weight"], atol=1e-7)
    case.crops[kept.argmax()] = case.crops[~kept][0]
    assert not np.allclose(case.run(on_cpu(engine))[0].momentum["head.weight"], before["head.weight"], atol=1e-4)


@needs_mxnet
@pytest.mark.parametrize("name", STAGE_NAMES)
def test_the_engines_agree_on_gradients_and_updates(name):
    case = Case(name)
    results = [case.run(on_cpu(engine)) for engine in ENGINES]
    assert_alike(*results)
    assert_alike(*results, part="parameters")
    assert np.abs(results[0][0].parameters["conv2.weight"] - case.parameters["conv2.weight"]).max() > 1.5e-4


@needs_mxnet
@pytest.mark.parametrize("name", STAGE_NAMES)
def test_the_engines_still_agree_after_several_steps(name):
    case = Case(name)
    ours, theirs = (case.run(on_cpu(engine), steps=6)[0].parameters for engine in ENGINES)
    for key in case.model.kernels:
        assert np.linalg.norm(ours[key] - theirs[key]) < 0.05 * np.linalg.norm(ours[key] - case.parameters[key]), key


@pytest.mark.parametrize("engine", ENGINES)
def test_two_devices_agree_with_one_when_one_has_all_the_faces(engine, monkeypatch):
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join([*map(str, Path(__file__).parents[:2]), os.environ.get("PYTHONPATH", "")])
    )
    case = Case("rnet", kinds=[1, 2, 3, 0] * 8 + [0] * 55, family=FAST)
    assert_alike(run_on_ranks(partial(case.run, steps=2), on_cpu(engine, 2)), case.run(on_cpu(engine), steps=2))


def test_the_gpu_feed_equals_the_host_feed_on_cpu_tensors(tmp_path):
    case = Case("pnet", family=FAMILIES[DEFAULT_FAMILY])
    assert_alike(case.run(on_cpu("torch"), steps=3, engine_class=DeviceFedEngine), case.run(on_cpu("torch"), steps=3))

    engine = DeviceFedEngine(case.model, State.at_rest(case.model, case.parameters), PLAIN_LOOK, "cpu", torch.float32)
    pixels = np.random.default_rng(0).integers(256, size=(700, *case.crops.shape[1:]), dtype=np.uint8)
    write_store(tmp_path / "pnet.lmdb", train=(pixels, np.zeros((len(pixels), 17), np.float32)))
    with CropStore(tmp_path / "pnet.lmdb") as store:
        assert engine.hold(store)
        case.crops = store.pixels("train", 1)[:64].copy()
    block = case.block(Share(64))
    engine.step(engine.stage(block._replace(crops=None, rows=block.rows + store.per_record))[0], 0.002)
    assert_alike((engine.state(), summarise(engine.metric_sums())), case.run(on_cpu("torch")))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("name", "family"), [("pnet", PAPER), ("pnet", FAST), ("rnet", FAST)])
def test_the_compiled_trunk_equals_the_engines_own_operators(engine, name, family, monkeypatch):
    case = Case(name, family=family)
    case.crops[:9, :7] = 0  # Padding makes ties in the pool.
    case.parameters.get("conv2.slope", np.zeros(1))[::2] *= -1
    compiled = case.run(on_cpu(engine))
    monkeypatch.setattr(
        f"mtcnn.training.engines.{'torch_net' if engine == 'torch' else 'mxnet_engine'}.suits", lambda _: False
    )
    own = case.run(on_cpu(engine))
    assert_alike(compiled, own, tolerance=2e-6)
    assert not np.array_equal(compiled[0].momentum["conv1.weight"], own[0].momentum["conv1.weight"])


@pytest.mark.skipif(not HAS_QUICK_BFLOAT16, reason="this CPU trains in float32")
@pytest.mark.parametrize(("name", "family"), [("pnet", PAPER), ("onet", FAST)])
def test_the_compiled_trunk_in_bfloat16_is_close_to_float32(name, family):
    case, results = Case(name, family=family), []
    by_features = np.random.default_rng(0).normal(size=(64, case.model.stage.layers[-1].channels))
    by_features[::3] = 0
    for mixed in (False, True):
        trunk = CompiledTrunk(case.model, True, mixed)
        pixels = (case.crops - np.float32(127.5)) / 128
        features = trunk.forward(case.model.flatten(case.parameters, True), pixels)
        results.append({"features": features} | case.model.unflatten(trunk.backward(by_features), True))
    for key in results[0].keys() - {"head.weight", "head.bias"}:
        error = np.linalg.norm(results[1][key] - results[0][key]) / np.linalg.norm(results[0][key])
        # A rounded sum near zero can fall on ReLU's other side, which gradients feel more than outputs.
        assert 0 < error < (0.01 if key == "features" else 0.25), key


def test_threads_do_not_change_the_compiled_gradient(monkeypatch):
    results = []
    for cores in (1, 2):
        monkeypatch.setattr("mtcnn.training.engines.compiled_trunk.usable_cores", lambda cores=cores: cores)
        results.append(Case("rnet", family=FAST).run(on_cpu("torch"), steps=2))
    assert_alike(*results, tolerance=0)


def test_an_update_is_muon_for_kernels_and_adam_for_the_rest():
    case = Case("rnet", family=FAST)
    state = case.run(on_cpu("torch"))[0]
    for name, gradient in state.momentum.items():
        step = (case.parameters[name] - state.parameters[name]) / 0.002
        if name in case.model.kernels:
            left, values, right = np.linalg.svd(gradient.reshape(len(gradient), -1).astype(float), full_matrices=False)
            values /= np.linalg.norm(values)
            for _ in range(4):
                values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
            expected = (left * values @ right).reshape(gradient.shape) + 0.02 * case.parameters[name]
        else:
            expected = 0.2 * 0.1 * gradient / (np.sqrt(0.01 * gradient**2) + 1e-8)
        np.testing.assert_allclose(step, expected, atol=2e-3, err_msg=name)


def test_the_learning_rate_warms_up_holds_and_falls_to_zero():
    rates = [learning_rate(2, step, 10_000) for step in (0, 99, 199, 2000, 6000, 9999)]
    assert rates == pytest.approx([0.01, 1, 2, 2, 1, 0.00025])


def test_mixed_precision_points_the_same_way():
    case = Case("rnet")
    mixed = case.run(on_cpu("torch"), engine_class=lambda *args: TorchEngine(*args[:-1], torch.bfloat16))[0].momentum
    for name, exact in case.run(on_cpu("torch"))[0].momentum.items():
        assert np.corrcoef(mixed[name].ravel(), exact.ravel())[0, 1] > 0.9, name


@pytest.mark.parametrize("engine", ENGINES)
def test_slopes_before_a_pool_stay_non_negative(engine):
    case = Case("pnet")
    case.parameters["conv1.slope"][:] = case.parameters["conv2.slope"][:] = 0
    parameters = case.run(on_cpu(engine))[0].parameters
    assert parameters["conv1.slope"].min() == 0 > parameters["conv2.slope"].min()


@needs_mxnet
@pytest.mark.parametrize("name", STAGE_NAMES)
def test_the_kernels_agree_with_the_trained_symbol(name, astronaut):
    from mtcnn.nets.forward import forward
    from mtcnn.training.engines.mxnet_symbol import SymbolOps

    mx = import_mxnet()
    (net,) = load_nets(None, [name])
    crops = Picture(astronaut.image).crops(astronaut.box + np.random.default_rng(0).normal(0, 12, (50, 4)), net.stage)
    arrays = net.parameters | {"data": reference.normalise(crops).transpose(0, 3, 1, 2)}
    symbol = forward(
        SymbolOps(), net.stage, {key: mx.sym.var(key) for key in arrays}, mx.sym.var("data"), len(arrays["head.bias"])
    )
    (outputs,) = symbol.eval(**{key: mx.nd.array(array) for key, array in arrays.items()})
    np.testing.assert_allclose(run_on_crops(PackedNet(net, "float32"), crops), outputs.asnumpy(), atol=3e-4)
