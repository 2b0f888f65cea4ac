//! The Helm chart and the Compose file, as far as they can be tried without a container engine.

mod api_server;
mod pods;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::rig::*;

async fn helm(sandbox: &Sandbox, line: &str) -> Finished {
    let mut helm = sandbox.launch(&installed("helm"), line);
    helm.arg(in_repository("deploy/helm/kiln")).arg("--values");
    Process::spawn(helm.arg(in_repository("deploy/helm/example-values.yaml")))
        .finish()
        .await
}

/// The objects of the example, as the release `farm` in the namespace `kiln`.
async fn render(sandbox: &Sandbox, flags: &str) -> Vec<Value> {
    let rendered = helm(sandbox, &format!("template --namespace kiln {flags} farm")).await;
    serde_saphyr::from_multiple(&rendered.ok().stdout).unwrap()
}

#[tokio::test]
async fn the_chart_passes_lint_and_refuses_faulty_values() {
    let sandbox = Sandbox::new().await;
    helm(&sandbox, "lint --strict").await.ok();
    for (value, cause) in [
        ("coordinator.replica=3", "replica"),
        ("pools.GPU.replicas=1", "GPU"),
        ("pools.default.graceSeconds=-1", "graceSeconds"),
        ("store.url=/srv/kiln", "url"),
        ("tls.existingSecret=", "unencrypted"),
        ("ingress.host=", "ingress.host"),
    ] {
        let refused = helm(&sandbox, &format!("template --set {value} farm")).await;
        assert_eq!(refused.status, Some(1), "{value}");
        assert_contains(refused.stderr, cause);
    }
}

#[tokio::test]
async fn the_compose_file_is_valid_and_needs_its_secrets() {
    let sandbox = Sandbox::new().await;
    let check = async |secrets: &str| {
        sandbox.write("secrets", secrets);
        let mut compose = sandbox.launch(&installed("docker-compose"), "--env-file secrets --file");
        compose
            .arg(in_repository("deploy/compose.yaml"))
            .args(["config", "--format", "json"]);
        Process::spawn(&mut compose).finish().await
    };
    assert_contains(check("").await.stderr, "see docs/deploy.md");
    let farm = check("POSTGRES_PASSWORD=p\nS3_SECRET_KEY=s\nADMIN_TOKEN=a\nWORKER_TOKEN=w")
        .await
        .ok()
        .json();
    assert_eq!(
        farm["services"]["coordinator"]["ports"][0]["host_ip"],
        "127.0.0.1"
    );
    // Its containers reach each other by name, over networks that have no TLS.
    let variable =
        |service: &str, name: &str| farm["services"][service]["environment"][name].clone();
    assert_eq!(variable("worker", "KILN_ALLOW_PLAINTEXT"), "true");
    for service in ["migrate", "coordinator"] {
        assert_contains(variable(service, "KILN_DATABASE_URL"), "?sslmode=disable");
    }
    // Kiln would ignore a variable that is far from any setting's name.
    for (service, command) in [
        ("migrate", "migrate"),
        ("coordinator", "server"),
        ("worker", "worker"),
    ] {
        let help = sandbox.run(&format!("{command} --help")).await.ok().stdout;
        for variable in farm["services"][service]["environment"]
            .as_object()
            .unwrap()
            .keys()
        {
            assert_contains(&help, variable);
        }
    }
}

#[tokio::test]
async fn the_manuals_recipe_for_compose_keeps_its_secrets_private() {
    let sandbox = Sandbox::new().await;
    let manual = fs::read_to_string(in_repository("docs/deploy.md")).unwrap();
    let (_, recipe) = manual.split_once("cd deploy\n").unwrap();
    let (recipe, _) = recipe.split_once("docker compose").unwrap();
    let mut shell = sandbox.launch(&installed("bash"), "-ec");
    Process::spawn(shell.arg(format!("umask 022\n{recipe}")))
        .finish()
        .await
        .ok();
    assert_eq!(sandbox.read(".env").lines().count(), 4);
    let mode = sandbox
        .path(".env")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);
}

#[tokio::test]
async fn a_worker_is_told_its_volume_s_size_and_keda_the_authority_in_each_way_that_it_reads() {
    let objects = render(&Sandbox::new().await, "").await;
    assert_eq!(worker_variable(&objects, "KILN_WORK_SIZE"), "50Gi");
    let of_kind = |kind| &objects.iter().find(|it| it["kind"] == kind).unwrap()["spec"];
    let trigger = &of_kind("ScaledObject")["triggers"][0]["metadata"];
    assert_eq!(
        [&trigger["authMode"], &trigger["authModes"]],
        ["bearer", "bearer,tls"]
    );
    let secrets = of_kind("TriggerAuthentication")["secretTargetRef"]
        .as_array()
        .unwrap();
    let parameters = Vec::from_iter(secrets.iter().map(|it| &it["parameter"]));
    assert_eq!(parameters, ["token", "ca", "cert", "key"]);
}

#[tokio::test]
async fn the_manuals_values_for_single_sign_on_reach_the_coordinators_alone() {
    let sandbox = Sandbox::new().await;
    let manual = fs::read_to_string(in_repository("docs/deploy.md")).unwrap();
    let (_, section) = manual.split_once("### Single sign-on").unwrap();
    let (_, values) = section.split_once("```yaml").unwrap();
    sandbox.write("values.yaml", values.split_once("```").unwrap().0);
    let mut objects = render(&sandbox, "--values values.yaml").await;
    objects.retain(|object| object.to_string().contains("KILN_OIDC_"));
    let names = Vec::from_iter(objects.iter().map(|it| &it["metadata"]["name"]));
    assert_eq!(names, ["farm-kiln-coordinator"]);
    let variables = objects[0]["spec"]["template"]["spec"]["containers"][0]["env"]
        .as_array()
        .unwrap();
    let variable = |name| variables.iter().find(|it| it["name"] == name).unwrap();
    assert_eq!(
        variable("KILN_OIDC_CLIENT_SECRET")["valueFrom"]["secretKeyRef"],
        serde_json::json!({"name": "kiln-oidc", "key": "client-secret"})
    );
    assert_eq!(
        variable("KILN_OIDC_ROLES")["value"],
        "platform=admin,vision-team=vision:submitter"
    );
}

/// A variable of the default pool's workers.
fn worker_variable<'a>(objects: &'a [Value], name: &str) -> &'a Value {
    let mut deployments = objects
        .iter()
        .filter(|object| object["kind"] == "Deployment");
    let pool = deployments.find(|object| object["metadata"]["name"] == "farm-kiln-pool-default");
    let variables = &pool.unwrap()["spec"]["template"]["spec"]["containers"][0]["env"];
    let mut variables = variables.as_array().unwrap().iter();
    let found = variables.find(|variable| variable["name"] == name);
    found.map_or(&Value::Null, |variable| &variable["value"])
}

#[tokio::test]
async fn the_chart_passes_a_number_on_whole_or_refuses_it() {
    let sandbox = Sandbox::new().await;
    for (pool, key) in [
        ("labels: {cuda: 12.4}", "labels.cuda"),
        ("labels: {cuda: 12.0}", "labels.cuda"),
        ("labels: {rack: 010}", "labels.rack"),
        ("labels: {country: no}", "labels.country"),
        ("settings: {worker_name: 1.10}", "worker_name"),
        ("settings: {cache_size: 9007199254740993}", "cache_size"),
    ] {
        sandbox.write("values.yaml", format!("pools: {{default: {{{pool}}}}}"));
        let refused = helm(&sandbox, "template --values values.yaml farm").await;
        assert_eq!(refused.status, Some(1), "{pool}");
        assert_contains(&refused.stderr, key);
        assert_contains(&refused.stderr, "put it in quotes");
    }

    let pool = "labels: {cuda: '12.40'}, settings: {cache_size: 20000000000, health_public: false}, \
        autoscaling: {cooldownSeconds: 1000000}";
    sandbox.write("values.yaml", format!("pools: {{default: {{{pool}}}}}"));
    let objects = render(&sandbox, "--values values.yaml").await;
    assert_eq!(worker_variable(&objects, "KILN_LABELS"), "cuda=12.40");
    assert_eq!(worker_variable(&objects, "KILN_CACHE_SIZE"), "20000000000");
    assert_eq!(worker_variable(&objects, "KILN_HEALTH_PUBLIC"), "false");
    let numeric = helm(
        &sandbox,
        "template --values values.yaml --namespace 2024 farm",
    )
    .await;
    let numeric = numeric.ok().stdout;
    assert_contains(&numeric, "cooldownPeriod: 1000000\n");
    assert_contains(&numeric, "namespace: \"2024\"\n");
}

#[tokio::test]
async fn the_charts_workers_go_without_tls_only_where_its_coordinators_do() {
    let sandbox = Sandbox::new().await;
    let plain = "--set tls.existingSecret=,tls.allowPlaintext=true";
    for (flags, allowed) in [("", Value::Null), (plain, "true".into())] {
        let objects = render(&sandbox, flags).await;
        assert_eq!(*worker_variable(&objects, "KILN_ALLOW_PLAINTEXT"), allowed);
    }
}
