//! A model's own solver, keyframes and controls, against MuJoCo's own Python bindings.

use serde_json::json;

use super::QUICK;
use crate::rig::Sandbox;

const ARM: &str = r#"<mujoco>
<option solver="Newton" iterations="7" ls_iterations="9"/>
<worldbody><body><joint name="a" axis="0 1 0" range="-20 20" damping=".1"/><geom size=".1" pos=".3 0 0"/>
  <body pos=".3 0 0"><joint name="b" axis="0 1 0" damping=".1"/><geom size=".1" pos=".3 0 0"/></body></body></worldbody>
<actuator><motor joint="a" ctrlrange="2 5"/><motor joint="b"/></actuator>
<keyframe><key/><key name="raised" time="3" qpos=".34 -.5" qvel="1 2" ctrl="4 -1"/></keyframe>
</mujoco>"#;

/// `CONTROLS` gives those of each rollout and step.
const CHECK: &str = "
import mujoco, numpy as np
model = mujoco.MjModel.from_xml_path('arm.xml')
first, last = np.load('out/initial_states.npy'), np.load('out/final_states.npy')
assert np.allclose(first, [3, .34, -.5, 1, 2], atol=.05) and first[:, 3].std() > 0
for start, end, controls in zip(first, last, np.broadcast_to(CONTROLS, (4, 30, 2))):
    data = mujoco.MjData(model)
    data.time, data.qpos, data.qvel = start[0], start[1:3], start[3:]
    for data.ctrl in controls:
        mujoco.mj_step(model, data)
    np.testing.assert_allclose(end, [data.time, *data.qpos, *data.qvel], rtol=0, atol=TOLERANCE)
";
const SEEDED: &str = "
drawn = np.load('out/controls.npy')[0]
assert (drawn.min(0) >= [2, -1]).all() and (drawn.max(0) <= [5, 1]).all() and (np.ptp(drawn, axis=0) > 1.5).all()
# SplitMix64's first number from the seed 0 is 0xe220a8397b1dcdaf.
assert abs(drawn[0, 0] - 2 - 3 * 0xe220a8397b1dcdaf / 2**64) < 1e-12
";

async fn check(engine: &str, tolerance: &str, cases: &[(&str, &str)]) {
    let sandbox = Sandbox::with_engines().await;
    sandbox.write("arm.xml", ARM);
    sandbox.python(
        "
import numpy as np
each = np.random.default_rng(0).uniform(2, 5, (4, 30, 2))
np.save('each.npy', np.asfortranarray(each))
np.save('shared.npy', each[0].astype('>f4'))
np.save('steady.npy', np.int8([3, -2]))
np.save('short.npy', each[0, :7])
np.save('wide.npy', np.ones(3))",
    );
    let line = format!(
        "{QUICK} --mjcf arm.xml --engine {engine} --solver model --nstep 30 --batch_size 4 --out out --json"
    );
    for (flags, controls) in cases {
        let job = sandbox
            .run(&format!("{line} --keyframe {flags}"))
            .await
            .ok()
            .json();
        let figures =
            ["solver", "iterations", "ls_iterations", "diverged"].map(|key| &job["summary"][key]);
        assert_eq!(json!(figures), json!(["newton", 7, 9, 0]));
        let script = CHECK
            .replace("CONTROLS", controls)
            .replace("TOLERANCE", tolerance);
        sandbox.python(&(script + if flags.contains("seeded") { SEEDED } else { "" }));
    }
    for (flags, part) in [
        ("--keyframe 2", "[0, raised]"),
        ("--controls short.npy", "[30, nu]"),
        ("--controls wide.npy", "the model takes 2"),
    ] {
        sandbox
            .run(&format!("{line} {flags}"))
            .await
            .fails(2, &[part]);
    }
}

const BOTH: [(&str, &str); 2] = [
    ("raised --controls seeded", "np.load('out/controls.npy')"),
    ("1 --controls each.npy", "np.load('each.npy')"),
];

#[tokio::test]
async fn native_rollouts_start_and_are_driven_as_asked() {
    let more = [
        ("raised", "[4, -1]"),
        (
            "raised --seed 5 --controls shared.npy",
            "np.load('shared.npy')",
        ),
        ("raised --controls steady.npy", "[3, -2]"),
    ];
    check("native", "0", &[&BOTH[..], &more].concat()).await;
}

#[tokio::test]
async fn mjx_rollouts_start_and_are_driven_as_asked() {
    check("mjx", "1e-3", &BOTH).await;
}
