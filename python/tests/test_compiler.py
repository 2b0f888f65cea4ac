import html
import json
import os
import threading
from datetime import timedelta
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

import kiln

QUICK = {"evaluation_budget": 8, "progress": False}


def compiled(dense, **more):
    given = {"target": "mesh64", "calibration": dense.calibration, "verify": dense.samples}
    return kiln.pipeline(dense.model, **{**QUICK, **given, **more})


def test_a_model_compiles_in_this_process_and_computes_what_numpy_does(dense, monkeypatch):
    monkeypatch.setenv("KILN_HOME", "unused")
    folder, result = os.getcwd(), compiled(dense)
    assert result.report["verification"]["bit_exact"] and result.report["model"] == "model.onnx"
    np.testing.assert_allclose(result.outputs, dense.floats(dense.samples), atol=0.2)
    assert np.array_equal(result.run(dense.samples), result.outputs)
    assert np.array_equal(result.run(dense.samples[3]), result.outputs[3:4])
    assert pd.DataFrame(result.layers)["macs"].sum() == dense.weights.size
    assert (os.getcwd(), os.listdir()) == (folder, [])


def test_the_files_are_those_of_the_command_and_of_a_farm(dense, client, command):
    onnx.save(dense.model, "model.onnx")
    np.save("calibration.npy", dense.calibration)
    np.save("verify.npy", dense.samples)
    flags = (
        "--calibration calibration.npy --verify verify.npy --evaluation-budget 8 --weight-bits 6"
    )
    assert command(f"pipeline model.onnx --target mesh64 {flags} --out cli").returncode == 0
    compiled(dense, weight_bits=6, out="here")
    on_farm = compiled(dense, weight_bits=6, server=client, no_cache=True, label={"by": "python"})
    assert Path("farm/weights.bin") in on_farm.save("farm")
    assert client.list(label={"by": "python"}) == [on_farm.job]
    for name in ["program.json.gz", "weights.bin", "layout.json", "outputs.npy"]:
        assert len({Path(folder, name).read_bytes() for folder in ["cli", "here", "farm"]}) == 1
    assert sorted(os.listdir("here")) == sorted(os.listdir("cli"))


def test_saving_never_replaces_the_users_file(dense):
    Path("out").mkdir()
    Path("out/report.html").write_text("mine")
    for attempt in [lambda: compiled(dense, out="out"), lambda: compiled(dense).save("out")]:
        with pytest.raises(kiln.BadInputError, match="report.html"):
            attempt()
    assert Path("out/report.html").read_text() == "mine"


def test_samples_may_be_batches_single_samples_or_named(dense):
    expected, x = compiled(dense).outputs, dense.samples
    for form in [
        np.array_split(x, 3),
        list(x),
        iter(x),
        {"x": x},
        (x,),
        x.astype(">f8"),
        x.tolist(),
    ]:
        assert np.array_equal(compiled(dense, verify=form).outputs, expected)


def test_a_test_set_brings_its_labels_and_a_large_one_is_split(dense):
    samples = np.random.default_rng(1).normal(size=(9000, 12)).astype(np.float32)
    labels = (samples @ dense.weights).argmax(axis=1)
    batches = zip(np.array_split(samples, 7), np.array_split(labels, 7))
    result = compiled(dense, evaluate=batches, device="ideal")
    assert result.report["evaluation"]["samples"] == 9000
    assert result.report["evaluation"]["top1"] == pytest.approx(
        np.mean(result.evaluation.argmax(axis=1) == labels)
    )


def test_several_inputs_and_outputs_are_dicts(two_ports):
    a, b = np.random.default_rng(0).normal(size=(2, 100, 4))
    result = kiln.pipeline(two_ports, "mesh64", verify={"b": b, "a": a}, **QUICK)
    np.testing.assert_allclose(result.outputs["total"], a + b, atol=0.1)
    np.testing.assert_allclose(result.run((a, b))["product"], a, atol=0.1)
    with pytest.raises(kiln.BadInputError, match=r"lacks \['b'\]"):
        result.run({"a": a})


def test_a_dict_is_a_target_and_segments_run_as_one():
    x = np.random.default_rng(0).normal(size=(4, 3, 16, 16))
    matrix = {"xbar_array_count": 2, "xbar_size": [128, 128], "cell_precision": 8}
    target = {"chip_config": {"core_cnt": 2, "core_config": {"matrix_config": matrix}}}
    with pytest.raises(kiln.BadInputError, match="--chips"):
        kiln.pipeline("zoo:tiny", target, **QUICK)
    result = kiln.pipeline(
        "zoo:tiny", target, verify=x, chips="auto", max_error=9, device={"seed": 3}, **QUICK
    )
    assert len(result.report["segments"]) > 1
    assert np.array_equal(result.run(x), result.outputs)


def test_external_data_is_found_beside_the_model(dense):
    Path("net").mkdir()
    expected = compiled(dense).outputs
    onnx.save(dense.model, "net/m.onnx", save_as_external_data=True, location="w", size_threshold=0)
    dense.model = Path("net/m.onnx")
    assert np.array_equal(compiled(dense).outputs, expected)


def test_a_timing_study_has_no_outputs_and_cannot_run(dense):
    result = kiln.pipeline(dense.model, "mesh64", **QUICK)
    assert result.outputs is None
    with pytest.raises(kiln.BadInputError, match="timing study"):
        result.run(dense.samples)


def test_a_notebook_gets_the_page_in_a_frame_of_its_own(dense):
    result = compiled(dense)
    shown, page = result._repr_html_(), (result.folder / "report.html").read_text()
    assert 'sandbox="allow-scripts"' in shown
    assert html.unescape(shown.split('srcdoc="')[1].split('"')[0]) == page


def test_simulate_agrees_with_the_report_and_the_command(dense, command):
    result = compiled(dense, out="out")
    assert (
        kiln.simulate(result, mode="repeat")["interval_ns"]
        == result.report["simulated_interval_ns"]
    )
    printed = command("simulate out/program.json.gz --target mesh64 --json").stdout
    assert kiln.simulate("out/program.json.gz", "mesh64") == json.loads(printed)


def test_a_sweep_is_the_rows_of_its_csv(dense):
    space = {
        "models": [dense.model, "zoo:tiny"],
        "target": "mesh64",
        "cores": range(4, 9, 4),
        "evaluation_budget": 4,
    }
    rows = kiln.sweep(space, out="out", progress=False)
    table, written = pd.DataFrame(rows), pd.read_csv("out/sweep.csv")
    assert table["cores"].tolist() == written["cores"].tolist() and sorted(table["cores"]) == [
        4,
        4,
        8,
        8,
    ]
    assert sorted(set(table["model"])) == ["model 1", "zoo:tiny"]
    np.testing.assert_allclose(table["simulated_interval_ns"], written["simulated_interval_ns"])
    Path("s.toml").write_text(
        'models = ["zoo:tiny"]\ntarget = "mesh64"\ncores = [4, 6, 8]\nbudget = 2'
    )
    assert len(kiln.sweep("s.toml", progress=False)) == 2


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"stagse": 2}, "stages"),
        ({"stages": "many"}, "many"),
        ({"dump_ir": "yes"}, "true or false"),
        ({"priority": 3}, "on a farm"),
        ({"detach": True}, "detach"),
        ({"target": "--help"}, "--help"),
        ({"max_latency": timedelta(microseconds=1)}, "latency"),
        ({"verify": np.zeros((3, 7))}, "shape"),
        ({"verify": np.array(["a"])}, "numbers"),
        ({"verify": []}, "no samples"),
        ({"verify": 3}, "DataLoader"),
        ({"device": {"sed": 1}}, "^device.json: .*`seed`"),
        ({"evaluate": "dataset:a/b"}, "KILN_DATASETS"),
        ({"verify": (np.ones((2, 12)), np.ones((2, 12)))}, "batches in a list"),
        ({"verify": [np.zeros((1, 12)), np.zeros((1, 11))]}, "differ in shape"),
        ({"example": np.zeros(3)}, "torch.nn.Module"),
        ({"token": "secret"}, "server"),
    ],
)
def test_bad_input_names_its_cause(dense, more, words):
    with pytest.raises(kiln.BadInputError, match=words):
        compiled(dense, **more)


def test_a_failed_verification_has_the_commands_message_and_leaves_its_report(dense, command):
    onnx.save(dense.model, "model.onnx")
    np.save("verify.npy", dense.samples)
    with pytest.raises(kiln.DeterministicError) as raised:
        kiln.pipeline(
            "model.onnx", "mesh64", verify="verify.npy", max_error=1e-6, out="out", **QUICK
        )
    printed = command(
        "pipeline model.onnx --target mesh64 --verify verify.npy --max-error 1e-6 --out cli"
    )
    assert f"error: {raised.value}" in printed.stderr
    assert raised.value.job.state == "failed" and Path("out/report.html").exists()


def test_other_threads_run_during_a_compilation():
    thread = threading.Thread(
        target=kiln.pipeline, args=["zoo:squeezenet1_1", "mesh64"], kwargs=QUICK
    )
    thread.start()
    turns = 0
    while thread.is_alive():
        thread.join(0.001)
        turns += 1
    assert turns > 100


def test_ctrl_c_stops_the_work_and_leaves_nothing(interrupt):
    program = """
import os, tempfile, time, kiln
tempfile.tempdir = os.getcwd()
try:
    kiln.pipeline("zoo:resnet18", "mesh64", objective="latency", evaluation_budget=100_000, out="out")
except KeyboardInterrupt:
    while any(open(f"/proc/self/task/{it}/comm").read() == "kiln\\n" for it in os.listdir("/proc/self/task")):
        time.sleep(0.1)
    print(os.listdir(), kiln.pipeline("zoo:tiny", "mesh64").report["status"])
"""
    assert interrupt(program, cue="search") == "[] selected\n"


def test_a_forked_process_can_compile(dense):
    expected = compiled(dense).outputs
    if (child := os.fork()) == 0:
        try:
            os._exit(int(not np.array_equal(compiled(dense).outputs, expected)))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
