//! The Helm chart and the Compose file, as far as they can be tried without a container engine.

mod api_server;
mod pods;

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
    // Kiln would ignore a variable that is misspelt.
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
