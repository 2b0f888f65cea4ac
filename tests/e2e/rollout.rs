//! `kiln bench rollout`, against MuJoCo's own Python bindings.

mod starts;

use serde_json::json;

use crate::rig::{Sandbox, assert_contains, installed};

const QUICK: &str = "bench rollout --warmup 0 --repeats 2";
const MESH: &str = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n";
const HUMANOID: &str = "
import mujoco, numpy as np, pathlib
from mujoco import rollout
path = pathlib.Path(mujoco.__file__).parent / 'mjx/test_data/humanoid/humanoid.xml'
model = mujoco.MjModel.from_xml_path(str(path))
model.opt.iterations, model.opt.ls_iterations = 1, 4
first, last = np.load('out/initial_states.npy'), np.load('out/final_states.npy')
";

#[tokio::test]
async fn native_rollouts_end_where_mujoco_s_do_and_its_resets_are_counted() {
    let sandbox = Sandbox::with_engines().await;
    let line = format!("{QUICK} --mjcf humanoid/humanoid.xml --out out --json");
    let job = sandbox
        .run(&format!(
            "{line} --batch_size 8 --solver newton --threads 3"
        ))
        .await
        .ok()
        .json();
    sandbox.python(&format!(
        "{HUMANOID}
model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
assert (first[:, 1:1 + model.nq] == model.qpos0).all() and 0.008 < first[:, -model.nv:].std() < 0.012
assert (rollout.rollout(model, mujoco.MjData(model), first, nstep=1000)[0][:, -1] == last).all()"
    ));
    let figure = |key: &str| job["summary"][key].as_f64().unwrap();
    let rate = figure("steps_per_second");
    for (key, expected) in [
        ("simulation_seconds", 8000.0 / rate),
        ("realtime_factor", rate * 0.005),
        ("microseconds_per_step", 1e6 / rate),
    ] {
        assert!((figure(key) / expected - 1.0).abs() < 1e-9, "{key}");
    }
    assert_eq!(
        job["measurements"][0]["samples"].as_array().unwrap().len(),
        2
    );
    assert_eq!(job["requirements"]["exclusive"], true);

    let unstable = sandbox.run(&format!("{line} --batch_size 96")).await.ok();
    assert_contains(&unstable.stderr, "of 96 rollouts diverged");
    let diverged = &unstable.json()["summary"]["diverged_rollouts"];
    sandbox.python(&format!(
        "{HUMANOID}
model.opt.solver = mujoco.mjtSolver.mjSOL_CG
def resets(state):
    data = mujoco.MjData(model)
    data.qvel = state[-model.nv:]
    mujoco.mj_step(model, data, 1000)
    return data.warning.number.any()
assert [row for row, state in enumerate(first) if resets(state)] == {diverged}"
    ));
}

#[tokio::test]
async fn rollouts_that_diverge_or_drop_contacts_fail_and_leave_no_history() {
    let sandbox = Sandbox::with_engines().await;
    sandbox.write(
        "stiff.xml",
        r#"<mujoco><worldbody><body><joint type="slide" stiffness="1e9"/><geom size=".1"/></body></worldbody></mujoco>"#,
    );
    let line = format!("{QUICK} --nstep 50 --batch_size 8 --label run=x --json --mjcf");
    let run = sandbox.run(&format!("{line} stiff.xml")).await;
    let job = run
        .fails(1, &["8 of 8 rollouts diverged", "--max_diverged"])
        .json();
    assert_eq!(
        json!([job["state"], job["measurements"]]),
        json!(["failed", []])
    );

    let body = |x| {
        format!(r#"<body pos="{x} 0 .09"><freejoint/><geom type="box" size=".1 .1 .1"/></body>"#)
    };
    let bodies = String::from_iter((0..20).map(body));
    sandbox.write(
        "crowded.xml",
        format!(r#"<mujoco><size memory="60K"/><worldbody><geom type="plane" size="50 50 1"/>{bodies}</worldbody></mujoco>"#),
    );
    let run = sandbox.run(&format!("{line} crowded.xml")).await;
    run.fails(2, &["crowded.xml", "left out contacts", "`memory`"]);
    let history = sandbox.run("bench compare label:run=x label:run=x").await;
    history.fails(2, &["no measurements"]);

    let run = sandbox
        .run(&format!("{line} stiff.xml --max_diverged 1"))
        .await;
    assert_eq!(run.ok().json()["summary"]["diverged"], 8);
}

#[tokio::test]
async fn a_model_travels_with_its_files_and_a_bad_one_gets_mujoco_s_message() {
    let sandbox = Sandbox::with_engines().await;
    sandbox.write(
        "robot/scenes/main.xml",
        r#"<mujoco><compiler meshdir="../the meshes"/><include file="parts/body.xml"/></mujoco>"#,
    );
    sandbox.write(
        "robot/scenes/parts/body.xml",
        r#"<mujoco><asset><mesh name="m" file="a&amp;b.obj"/></asset>
           <worldbody><body><freejoint/><geom type="mesh" mesh="m"/></body></worldbody></mujoco>"#,
    );
    let mesh = sandbox.write("robot/the meshes/a&b.obj", MESH);
    let run = async |flags: &str| {
        sandbox
            .run(&format!("{QUICK} --nstep 5 --batch-size 2 {flags}"))
            .await
    };
    let text = run("--mjcf robot/scenes/main.xml").await.ok().stdout;
    assert!(
        text.starts_with("Summary for 2 parallel rollouts\n\n Total JIT time: "),
        "{text}"
    );

    sandbox.python("import mujoco as m; m.mj_saveModel(m.MjModel.from_xml_path('robot/scenes/main.xml'), 'robot/all.mjb')");
    let tsv = run("--base_path robot --mjcf all.mjb --output tsv")
        .await
        .ok()
        .stdout;
    let fields: Vec<_> = tsv.trim_end().split('\t').collect();
    assert!(
        matches!(fields[..], ["all.mjb", jit, rate] if jit.starts_with("jit: ") && rate.starts_with("steps/second: "))
    );

    std::fs::remove_file(mesh).unwrap();
    run("--mjcf robot/scenes/main.xml")
        .await
        .fails(2, &["MuJoCo says", "a&b.obj"]);
    sandbox.write("bad.xml", "<mujoco><worldbody><goem/></worldbody></mujoco>");
    run("--mjcf bad.xml")
        .await
        .fails(2, &["bad.xml: MuJoCo says", "goem"]);
    run("--mjcf humanoid/nobody.xml")
        .await
        .fails(2, &["nobody.xml", "test data"]);
    sandbox.write(
        "far.xml",
        r#"<mujoco><include file="/somewhere/else.xml"/></mujoco>"#,
    );
    run("--mjcf far.xml")
        .await
        .fails(2, &["MuJoCo says", "/somewhere/else.xml"]);
}

#[tokio::test]
async fn files_that_a_model_names_by_absolute_paths_travel_too() {
    let sandbox = Sandbox::with_engines().await;
    let shared = sandbox
        .path("shared & more")
        .display()
        .to_string()
        .replace('&', "&amp;");
    for name in ["meshes/a.obj", "b.obj"] {
        sandbox.write(&format!("shared & more/{name}"), MESH);
    }
    let body = |mesh| format!(r#"<body><freejoint/><geom type="mesh" mesh="{mesh}"/></body>"#);
    sandbox.write(
        "shared & more/part.inc",
        format!(r#"<mujoco><asset><mesh name="b" file="{shared}/b.obj"/></asset><worldbody>{}</worldbody></mujoco>"#, body("b")),
    );
    sandbox.write(
        "robot/main.xml",
        format!(
            r#"<mujoco><compiler meshdir="{shared}/meshes"/><include file="{shared}/part.inc"/>
            <asset><mesh name="a" file="a.obj"/></asset><worldbody>{}</worldbody></mujoco>"#,
            body("a")
        ),
    );
    let line = format!("{QUICK} --nstep 1 --batch_size 1 --mjcf robot/main.xml --out out --json");
    assert_eq!(
        sandbox.run(&line).await.ok().json()["summary"]["mjcf"],
        "main.xml"
    );
    sandbox.python(
        "
import mujoco, numpy as np
model = mujoco.MjModel.from_xml_path('robot/main.xml')
assert np.load('out/final_states.npy').shape == (1, 1 + model.nq + model.nv) == (1, 27)",
    );
}

#[tokio::test]
async fn mjx_uses_every_device_honours_unroll_and_agrees_with_mujoco() {
    let mut sandbox = Sandbox::new().await;
    let python = installed("python3");
    let two = "XLA_FLAGS=--xla_force_host_platform_device_count=2";
    sandbox.write_script("python", &format!("{two} exec {} \"$@\"", python.display()));
    sandbox.variables = vec![(
        "KILN_TOOLS",
        format!("mjx={}", sandbox.path("python").display()),
    )];
    sandbox.copy_example("bench/pendulum.xml");
    let line =
        format!("{QUICK} --mjcf bench/pendulum.xml --engine mjx --nstep 20 --out out --json");
    let mut sizes = Vec::new();
    for unroll in [1, 2] {
        let job = sandbox
            .run(&format!("{line} --batch_size 4 --unroll {unroll}"))
            .await
            .ok()
            .json();
        assert_eq!(job["summary"]["devices"], json!(["cpu", "cpu"]));
        sizes.push(job["summary"]["jit_program_lines"].as_u64().unwrap());
    }
    assert!(sizes[0] < sizes[1], "{sizes:?}");
    sandbox.python(
        "
import mujoco, numpy as np
from mujoco import rollout
model = mujoco.MjModel.from_xml_path('bench/pendulum.xml')
ends = rollout.rollout(model, mujoco.MjData(model), np.load('out/initial_states.npy'), nstep=20)[0]
np.testing.assert_allclose(np.load('out/final_states.npy'), ends[:, -1], atol=1e-4)",
    );
    sandbox
        .run(&format!("{line} --batch_size 3"))
        .await
        .fails(2, &["2 devices"]);
}

#[tokio::test]
async fn an_absent_engine_is_refused_with_the_way_to_get_it() {
    let mut sandbox = Sandbox::new().await;
    sandbox.variables = vec![("PATH", sandbox.programs.folder.display().to_string())];
    sandbox.copy_example("bench/pendulum.xml");
    let refused = sandbox.run("bench rollout --mjcf bench/pendulum.xml").await;
    refused.fails(2, &["pip install mujoco"]);
    assert_contains(
        sandbox.run("doctor").await.stdout,
        "pip install onnxruntime",
    );
}
