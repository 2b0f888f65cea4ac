"""Serves one rollout task with MJX. process.rs has the protocol, and rollout.rs the types."""

import json
import os
import sys
import time
from importlib import metadata
from pathlib import Path
from typing import Any

VELOCITY_DEVIATION = 0.01
# mjMAXVAL, beyond which MuJoCo gives a state up.
HUGE = 1e10
# As mjtSolver numbers them.
SOLVERS = ("pgs", "cg", "newton")


class BadInput(Exception):
    """The user must change the model or a setting."""


def send(kind: str, content: object) -> None:
    print("\n" + json.dumps({kind: content}), flush=True)


def progress(stage: str, done: int = 0, total: int = 1) -> None:
    send("progress", {"stage": stage, "done": done, "total": total})


def load(path: str, settings: dict[str, Any]) -> tuple[Any, Any]:
    """The model as MuJoCo has it, and as MJX has."""
    import mujoco
    from mujoco import mjx

    mujoco.set_mju_user_warning(lambda text: send("warning", f"MuJoCo says: {text}"))
    try:
        if path.endswith(".mjb"):
            model = mujoco.MjModel.from_binary_path(path)
        else:
            model = mujoco.MjModel.from_xml_path(path)
    except ValueError as error:
        raise BadInput(f"{path}: MuJoCo says: {str(error).strip()}") from error
    if settings["solver"]:
        model.opt.solver = getattr(mujoco.mjtSolver, "mjSOL_" + settings["solver"].upper())
    model.opt.iterations = settings["iterations"] or model.opt.iterations
    model.opt.ls_iterations = settings["ls_iterations"] or model.opt.ls_iterations
    try:
        return model, mjx.put_model(model)
    except (NotImplementedError, ValueError) as error:
        raise BadInput(f"{path}: MJX says: {error}; try --engine native") from error


def starting_state(model: Any, keyframe: str | None) -> dict[str, Any]:
    """The fields of the data that differ from the default state's."""
    if keyframe is None:
        return {}
    names = [model.key(number).name for number in range(model.nkey)]
    numbers = [str(number) for number in range(model.nkey)]
    if keyframe not in names + numbers:
        known = ", ".join(name or number for name, number in zip(names, numbers, strict=True))
        raise BadInput(f"the model has no keyframe `{keyframe}`; it has [{known:.500}]")
    key = (names + numbers).index(keyframe) % model.nkey
    same = ("time", "qpos", "qvel", "act", "ctrl")
    return {field: getattr(model, "key_" + field)[key] for field in same} | {
        "mocap_pos": model.key_mpos[key].reshape(-1, 3),
        "mocap_quat": model.key_mquat[key].reshape(-1, 4),
    }


def seeded_controls(model: Any, settings: dict[str, Any]) -> Any:
    """The same as those of controls.rs."""
    import numpy as np

    counts = np.arange(1, settings["nstep"] * model.nu + 1, dtype=np.uint64)
    bits = counts * np.uint64(0x9E3779B97F4A7C15) + np.uint64(settings["seed"])
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    draws = (bits >> np.uint64(11)).reshape(1, -1, model.nu) / 2**53
    low, high = model.actuator_ctrlrange.T
    low, high = np.where(low < high, low, -1), np.where(low < high, high, 1)
    return low + (high - low) * draws


def controls(task: dict[str, Any], model: Any, devices: int) -> Any:
    """By device, step, rollout and actuator, where one rollout may stand for all."""
    import numpy as np

    if task["controls"] == "held":
        return None
    if model.nu == 0:
        raise BadInput("the model has no actuator; leave --controls out")
    if task["controls"] == "seeded":
        table = seeded_controls(model, task["settings"])
        np.save(Path(task["out"], "controls.npy"), table)
    else:
        table = np.load(task["controls"]["given"])
    if table.shape[2] != model.nu:
        raise BadInput(
            f"the file has {table.shape[2]} controls for each step, and the model takes {model.nu}"
        )
    shape = (max(len(table), devices), task["settings"]["nstep"], model.nu)
    return np.broadcast_to(table, shape).reshape(devices, -1, *shape[1:]).swapaxes(1, 2)


def measure(task: dict[str, Any]) -> dict[str, Any]:
    import jax
    import numpy as np
    from mujoco import mjx

    settings, devices = task["settings"], jax.local_devices()
    batch_size = settings["batch_size"]
    if batch_size % len(devices):
        raise BadInput(f"batch_size must be a multiple of the worker's {len(devices)} devices")
    if devices[0].platform == "cpu" and os.path.exists("/dev/nvidiactl"):
        send("warning", "the worker has a GPU, but JAX runs on the CPU; see the job's log")

    began = time.perf_counter()
    host_model, model = load(task["model"], settings)
    load_seconds = time.perf_counter() - began

    state = jax.tree.map(jax.numpy.asarray, starting_state(host_model, task["keyframe"]))
    # On their devices beforehand, so that no copy is timed.
    table = controls(task, host_model, len(devices))
    table = None if table is None else jax.pmap(lambda share: share)(table)

    def start(key: Any) -> Any:
        data = mjx.make_data(model).replace(**state)
        nudge = VELOCITY_DEVIATION * jax.random.normal(key, (host_model.nv,))
        return data.replace(qvel=data.qvel + nudge)

    def start_share(key: Any) -> Any:
        return jax.vmap(start)(jax.random.split(key, batch_size // len(devices)))

    def step(share: Any, now: Any) -> Any:
        if now is not None:
            share = share.replace(ctrl=jax.numpy.broadcast_to(now, share.ctrl.shape))
        return jax.vmap(lambda data: mjx.step(model, data))(share), None

    def roll_out(share: Any, table: Any) -> Any:
        return jax.lax.scan(step, share, table, settings["nstep"], unroll=settings["unroll"])[0]

    def save(name: str, data: Any) -> Any:
        parts = [np.asarray(part, np.float64) for part in (data.time, data.qpos, data.qvel)]
        states = np.hstack([part.reshape(batch_size, part.size // batch_size) for part in parts])
        np.save(Path(task["out"], name), states)
        return states

    first = jax.pmap(start_share)(jax.random.split(jax.random.key(settings["seed"]), len(devices)))
    save("initial_states.npy", jax.block_until_ready(first))

    progress("compile")
    began = time.perf_counter()
    lowered = jax.pmap(roll_out).lower(first, table)
    compiled = lowered.compile()
    jit_seconds = time.perf_counter() - began

    passes, run_seconds = settings["warmup"] + settings["repeats"], []
    for done in range(passes):
        progress("simulate", done, passes)
        began = time.perf_counter()
        last = jax.block_until_ready(compiled(first, table))
        run_seconds.append(time.perf_counter() - began)
    sound = (np.abs(save("final_states.npy", last)) <= HUGE).all(axis=1)

    return {
        "versions": {name: metadata.version(name) for name in ("mujoco", "mujoco-mjx", "jax")},
        "devices": [device.device_kind for device in devices],
        "timestep": host_model.opt.timestep,
        "solver": SOLVERS[int(host_model.opt.solver)],
        "iterations": host_model.opt.iterations,
        "ls_iterations": host_model.opt.ls_iterations,
        "load_seconds": load_seconds,
        "jit_seconds": jit_seconds,
        "jit_program_lines": lowered.as_text().count("\n"),
        "run_seconds": run_seconds[settings["warmup"] :],
        "diverged_rollouts": np.flatnonzero(~sound).tolist(),
    }


def main() -> None:
    # JAX reads its flags once, so it is imported only after this.
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_gpu_triton_gemm_any=True"
    os.environ["MUJOCO_GL"] = "disable"
    task = json.loads(sys.stdin.readline())["rollout"]
    progress("load")
    try:
        send("done", measure(task))
    except BadInput as error:
        send("failed", {"bad_input": str(error)})
    except NotImplementedError as error:
        send("failed", {"bad_input": f"{task['model']}: MJX says: {error}; try --engine native"})
    sys.stdin.read()


if __name__ == "__main__":
    main()
