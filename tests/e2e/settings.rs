//! Settings from flags, variables and the file.

use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn a_flag_beats_a_variable_which_beats_the_file() {
    let farm = Farm::start().await;
    farm.write(
        ".config/kiln/config.toml",
        "worker_name = 'file'\nslots = 7.0\nlog_format = 'TEXT'\nmemory = '3GiB'\nqueues = ['a', 'b']\nwork_dir = 'here'\n\
         allow_plaintext = false\n[labels]\nrack = 4\n",
    );
    let mut command = farm.command("worker --worker-name flag");
    let mut worker = Process::spawn(
        command
            .env("KILN_WORKER_NAME", "variable")
            .env("KILN_SLOTS", "5"),
    );
    worker.says("ready for jobs").await;

    let listed = farm.run("workers --json").await.ok().json();
    let facts = [
        "/name",
        "/slots",
        "/memory_bytes",
        "/queues",
        "/labels/rack",
    ]
    .map(|key| listed[0].pointer(key));
    assert_eq!(
        json!(facts),
        json!(["flag", 5, 3_u64 << 30, ["a", "b"], "4"])
    );
    assert!(
        farm.path(".config/kiln/here/kiln-worker-files/scratch")
            .is_dir()
    );
}

#[tokio::test]
async fn the_file_can_name_the_farm_and_reaches_the_embedded_stack() {
    let (farm, sandbox) = (Farm::start().await, Sandbox::new().await);
    let id = farm.submit(empty()).await;
    sandbox.write(
        "farm.toml",
        format!(
            "server = '{}'\ntoken = '{}'",
            farm.client.address(),
            farm.token
        ),
    );
    assert_contains(
        sandbox
            .run("jobs list --config farm.toml")
            .await
            .ok()
            .stdout,
        &id.to_string(),
    );

    sandbox.write("local.toml", "slots = 9");
    assert_eq!(
        sandbox
            .run("--config local.toml workers --json")
            .await
            .ok()
            .json()[0]["slots"],
        9
    );
}

#[tokio::test]
async fn a_faulty_setting_names_its_file_and_key() {
    let sandbox = Sandbox::new().await;
    for (content, message) in [
        (
            "servr = 'x'",
            "unknown key `servr`; the nearest valid key is `server`",
        ),
        ("\nslots = 0", "line 2: `slots`: \"0\" is not valid"),
        ("slots = [1, 2]", "`slots`: it must be"),
        ("lease = '1ms'", "from 1s to 1h"),
        ("allow_plaintext = 'perhaps'", "`allow_plaintext`"),
        ("token = kiln_secret", "not valid TOML at line 1"),
    ] {
        sandbox.write("kiln.toml", content);
        let refusal = sandbox
            .run("doctor --config kiln.toml")
            .await
            .fails(2, &["kiln.toml", message]);
        assert!(!refusal.stderr.contains("kiln_secret"));
    }
    sandbox
        .run("doctor --config absent.toml")
        .await
        .fails(2, &["absent.toml"]);
}

#[tokio::test]
async fn limits_from_the_settings_hold_for_job_files_unless_those_have_their_own() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    farm.write(
        "settings.toml",
        "limits = { cores = 8 }\nmax_indices = 2\nmax_modules = 1",
    );
    farm.python("import numpy; numpy.save('t.npy', numpy.arange(3))");
    farm.write(
        "corpus/corpus_description.json",
        r#"{"modules": ["a", "b"], "global_command_override": ["-Oz"]}"#,
    );
    farm.write("corpus/a.bc", "a");
    farm.write("corpus/b.bc", "b");
    let pipeline = "[pipeline]\nmodel = 'zoo:tiny'\ntarget = 'mesh64'\nevaluation_budget = 1\n";
    let submit = async |job: &str| {
        farm.write("job.toml", job);
        farm.run("submit job.toml --config settings.toml").await
    };
    for (job, refusal) in [
        (pipeline, "64 cores, over the limit of 8"),
        (
            "[model]\nmodel = 'zoo:tiny'\nbackend = 'pim'",
            "64 cores, over the limit of 8",
        ),
        (
            "[gather]\nfeatures = 't.npy'\nindex = 't.npy'",
            "raise max_indices",
        ),
        ("[trace]\ndata_path = 'corpus'", "raise --max-modules"),
    ] {
        submit(job).await.fails(2, &[refusal]);
    }
    submit(&format!("{pipeline}limits = {{ cores = 64 }}"))
        .await
        .ok();
}

#[tokio::test]
async fn a_misspelt_variable_is_refused_and_a_scripts_own_is_not() {
    let sandbox = Sandbox::new().await;
    let run = async |name: &str| {
        let mut command = sandbox.command("completions bash");
        Process::spawn(command.env(name, "x")).finish().await
    };
    for (name, nearest) in [
        ("KILN_SERVR", "KILN_SERVER"),
        ("KILN_DATASET", "KILN_DATASETS"),
    ] {
        run(name)
            .await
            .fails(2, &[name, &format!("the nearest is {nearest}")]);
    }
    for name in [
        "KILN_TEST_DATA",
        "KILN_PORT",
        "KILN_SERVICE_HOST",
        "KILN_VERSION",
    ] {
        run(name).await.ok();
    }
}
