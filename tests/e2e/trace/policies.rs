//! Traces that follow a policy, and MLGO's way of naming the settings.

use super::*;

const POLICIES: &str = include_str!("tflite_policy.py");
const FEATURES: &str =
    "['cost_estimate', 'callee_users', 'callee_basic_block_count', 'sroa_savings']";

#[tokio::test]
async fn a_tflite_policy_decides_as_tflite_s_interpreter_does() {
    let sandbox = Sandbox::new().await;
    sandbox.extract_real_corpus().await;
    sandbox.python(&format!(
        "{POLICIES}\nsave('policy', {FEATURES})\nsave('both', {FEATURES} + ['inlining_default'])\nsave('novel', ['callee_mood'])"
    ));
    let flags = |clang, policy| {
        format!(
            "--module_filter leveldb|lua/lapi --clang_path {} --policy_path {policy}",
            installed(clang).display()
        )
    };
    for (clang, policy) in [("clang-22", "both"), ("clang-19", "policy/model.tflite")] {
        trace(&sandbox, &flags(clang, policy)).await.ok();
        let records = sandbox.read_records("out");
        let folder = policy.trim_end_matches("/model.tflite");
        sandbox.python(&format!(
            "{POLICIES}\ndecide('{folder}', 'records.json', 'expected.json')"
        ));
        let decisions = Vec::from_iter(records.iter().map(|record| &record["inlining_decision"]));
        assert_eq!(json!(decisions), sandbox.read_json("expected.json"));
        for feature in ["inlining_decision", "inlining_default"] {
            let ones = Vec::from_iter(records.iter().flat_map(|it| &it[feature]).map(|it| it == 1));
            let count = ones.iter().filter(|&&one| one).count();
            assert!(
                count > 20 && ones.len() - count > 20,
                "{feature}: {count} of {}",
                ones.len()
            );
        }
        assert!(
            records
                .iter()
                .flat_map(|it| &it["callee_basic_block_count"])
                .all(|it| it != 0)
        );
        let report = report(&sandbox);
        let module = &report["modules"][0];
        let plain = sandbox.compile_plainly(clang, module["name"].as_str().unwrap(), &[""; 0]);
        assert_eq!(module["default_size"], llvm_size(&plain));
        assert_ne!(report["totals"]["size"], report["totals"]["default_size"]);
    }

    trace(&sandbox, &flags("clang-22", "novel"))
        .await
        .fails(2, &["needs callee_mood"]);
    trace(&sandbox, &flags("clang-19", "both"))
        .await
        .fails(2, &["inlining_default", "clang 21"]);
    sandbox.write("a.c", "");
    let launched = format!(
        "cc --policy novel -- {} -Oz -c a.c",
        installed("clang-22").display()
    );
    sandbox
        .run(&launched)
        .await
        .fails(2, &["needs callee_mood"]);
    sandbox.edit(
        "both/output_spec.json",
        "inlining_decision",
        "index_to_evict",
    );
    trace(&sandbox, "--policy_path both")
        .await
        .fails(2, &["index_to_evict"]);
    let model = sandbox.bytes("policy/model.tflite");
    sandbox.write("policy/model.tflite", &model[..model.len() / 2]);
    trace(&sandbox, "--policy_path policy")
        .await
        .fails(2, &["cut short"]);
    trace(&sandbox, "--policy_path corpus")
        .await
        .fails(2, &["neither policy.json"]);
}

#[tokio::test]
async fn mlgo_s_command_line_runs() {
    let sandbox = Sandbox::new().await;
    sandbox.write_corpus(&[("a", &calling(1), "-load x.so"), ("b", &calling(2), "")]);
    sandbox.write(
        "common.gin",
        "import compiler_opt.rl.inlining.env\nclang_path=None\nlauncher_path=None\n\
         runners.InliningRunner.clang_path=%clang_path\nproblem_config.flags_to_delete.delete_flags=('-load',)\n",
    );
    let flags = format!(
        "--gin_files=common.gin --keys_file=keys --policy_path= --gin_bindings=clang_path='{}' \
         --gin_bindings=config_registry.get_configuration.implementation=@configs.InliningConfig",
        installed("clang-19").display()
    );
    assert_contains(
        trace(&sandbox, &flags).await.ok().stdout,
        "2 of 2 modules succeeded.",
    );
    assert_contains(&report(&sandbox)["clang"], "version 19");
    assert_eq!(sandbox.read("keys"), "default\ndefault\n");
    trace(&sandbox, "--gin_bindings=train_eval.batch_size=2")
        .await
        .fails(2, &["train_eval.batch_size"]);
}
