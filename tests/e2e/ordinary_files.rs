//! Files as people really save them mean what the plain ones do.

use kiln_pim_machine::target::{NOC_FILE, Target};
use serde_json::{Value, json};

use crate::rig::*;

/// As Notepad, PowerShell and an old Mac would save it.
fn encodings(text: &str) -> [Vec<u8>; 4] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect();
    [
        text.into(),
        windows.clone().into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ]
}

/// The request that the coordinator gets for a file in a folder with an awkward name.
async fn request_for(farm: &Farm, name: &str, content: &[u8]) -> Value {
    let path = farm.write(&format!("Mes documents é/{name}"), content);
    let mut submit = farm.command("submit --detach --name x");
    let id = Process::spawn(submit.arg(path)).finish().await.ok().stdout;
    let mut request = farm
        .http()
        .get(&format!("/api/v1/jobs/{}", id.trim()))
        .await
        .json(200)["request"]
        .take();
    request["idempotency_key"].take();
    request
}

#[tokio::test]
async fn job_and_sweep_files_are_read_by_what_they_mean() {
    let farm = Farm::start().await;
    farm.write(
        "Mes documents é/my net.onnx",
        kiln_pim_model::zoo::model("tiny").unwrap().bytes(),
    );
    let cases = [
        (
            "priority = 64\nno_cache = true\nlabels = { rack = '4' }\n[noop]\nfail = 'out_of_memory'\nallocate = 64\n",
            "priority: '64'\nno_cache: 'TRUE'\nlabels: {rack: 4}\nnoop: {fail: Out-Of-Memory, allocate: 64.0}\n",
        ),
        (
            "[pipeline]\nmodel = 'zoo:tiny'\ntarget = 'mesh64'\nstages = 'auto'\ntransfers = 'direct'\nbeam_width = 2\n",
            "pipeline:\n  {model: 'Zoo:Tiny', target: MESH64, stages: Auto, transfers: DIRECT, beam_width: 2.0}\n",
        ),
        (
            "[sweep]\nmodels = ['my net.onnx']\ntarget = 'mesh64'\ncores = [16, 64]\nadcs = [2]\nmesh = { hop_ns = 1.5 }\n",
            "sweep:\n  {models: my net.onnx, target: Mesh64, cores: ['16.0', 64.0], adcs: 2.0, mesh: {hop_ns: '1.5'}}\n",
        ),
    ];
    for (plain, loose) in cases {
        let expected = request_for(&farm, "plain.toml", plain.as_bytes()).await;
        for content in encodings(loose) {
            assert_eq!(
                request_for(&farm, "loose file.YAML", &content).await,
                expected,
                "{loose}"
            );
        }
    }
}

#[test]
fn a_target_is_read_by_what_it_means() {
    let (plain, folder) = (
        Target::builtin("mesh64").unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let noc_of = |target: &Target| {
        let mut text = Vec::new();
        target.write_noc(&mut text).unwrap();
        serde_json::from_slice::<Value>(&text).unwrap()
    };
    let (mut config, mut noc) = (plain.config_json(), noc_of(&plain));
    let chip = &mut config["chip_config"];
    chip["core_cnt"] = json!("64");
    chip["core_config"]["matrix_config"]["xbar_size"] = json!([128.0, " 128.0"]);
    chip["core_config"]["matrix_config"]["pipeline_mode"] = json!("True");
    chip["network_config"]["bus_topology"] = json!("MESH");
    noc["latency"]["0"]["1"] = noc["latency"]["0"]["1"].to_string().into();
    for (config, noc) in encodings(&format!("{config:#}"))
        .into_iter()
        .zip(encodings(&format!("{noc:#}")))
    {
        std::fs::write(folder.path().join("ma puce é.json"), config).unwrap();
        std::fs::write(folder.path().join(NOC_FILE), noc).unwrap();
        let read = Target::load(&folder.path().join("ma puce é.json"))
            .unwrap()
            .target;
        assert_eq!(
            (read.config_json(), noc_of(&read)),
            (plain.config_json(), noc_of(&plain))
        );
    }
}

#[tokio::test]
async fn completions_load_in_bash() {
    let sandbox = Sandbox::new().await;
    sandbox.write(
        "kiln.bash",
        sandbox.run("completions bash").await.ok().stdout,
    );
    let complete = "source kiln.bash; COMP_WORDS=(kiln pipe); COMP_CWORD=1; _kiln kiln pipe kiln; echo ${COMPREPLY[@]}";
    let mut bash = sandbox.launch(&installed("bash"), "-c");
    assert_eq!(
        Process::spawn(bash.arg(complete))
            .finish()
            .await
            .ok()
            .stdout,
        "pipeline\n"
    );
}
