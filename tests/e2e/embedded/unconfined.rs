//! The embedded stack on a kernel without Landlock.

use crate::rig::*;

#[tokio::test]
async fn without_landlock_a_tool_runs_only_if_allowed() {
    let mut sandbox = Sandbox::new().await;
    let mark = sandbox.path("ran");
    let script = format!("[ \"$1\" = --version ] || touch {}", mark.display());
    sandbox.write_script("bin/mark", &script);
    sandbox.variables = vec![("KILN_TOOLS", "mark=bin/mark".into())];
    let refused = sandbox.spawn_without_landlock("tool mark").finish().await;
    refused.fails(2, &["Landlock is missing", "KILN_ALLOW_UNCONFINED"]);
    assert!(!mark.exists());

    sandbox
        .variables
        .push(("KILN_ALLOW_UNCONFINED", "true".into()));
    sandbox
        .spawn_without_landlock("tool mark")
        .finish()
        .await
        .ok();
    assert!(mark.exists());
}
