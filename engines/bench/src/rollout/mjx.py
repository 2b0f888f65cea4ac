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
    model.opt.solver = getattr(mujoco.mjtSolver, "mjSOL_" + settings["solver"].upper())
    model.opt.iterations = settings["iterations"]
    model.opt.ls_iterations = settings["ls_iterations"]
    try:
        return model, mjx.put_model(model)
    except (NotImplementedError, ValueError) as error:
        raise BadInput(f"{path}: MJX says: {error}; try --engine native") from error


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

    def start(key: Any) -> Any:
        velocities = VELOCITY_DEVIATION * jax.random.normal(key, (host_model.nv,))
        return mjx.make_data(model).replace(qvel=velocities)

    def start_share(key: Any) -> Any:
        return jax.vmap(start)(jax.random.split(key, batch_size // len(devices)))

    def roll_out(share: Any) -> Any:
        step = jax.vmap(lambda data, _: (mjx.step(model, data), None))
        return jax.lax.scan(step, share, length=settings["nstep"], unroll=settings["unroll"])[0]

    def save(name: str, data: Any) -> Any:
        parts = [np.asarray(part, np.float64) for part in (data.time, data.qpos, data.qvel)]
        states = np.hstack([part.reshape(batch_size, part.size // batch_size) for part in parts])
        np.save(Path(task["out"], name), states)
        return states

    first = jax.pmap(start_share)(jax.random.split(jax.random.key(0), len(devices)))
    save("initial_states.npy", jax.block_until_ready(first))

    progress("compile")
    began = time.perf_counter()
    lowered = jax.pmap(roll_out).lower(first)
    compiled = lowered.compile()
    jit_seconds = time.perf_counter() - began

    passes, run_seconds = settings["warmup"] + settings["repeats"], []
    for done in range(passes):
        progress("simulate", done, passes)
        began = time.perf_counter()
        last = jax.block_until_ready(compiled(first))
        run_seconds.append(time.perf_counter() - began)
    sound = (np.abs(save("final_states.npy", last)) <= HUGE).all(axis=1)

    return {
        "versions": {name: metadata.version(name) for name in ("mujoco", "mujoco-mjx", "jax")},
        "devices": [device.device_kind for device in devices],
        "timestep": host_model.opt.timestep,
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
