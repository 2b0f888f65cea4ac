//! Python with the packages in tests/requirements.txt, as an independent source of truth.

use std::process::Command;

use super::Sandbox;

impl Sandbox {
    /// One whose workers have the benchmarks' engines, which are among those packages.
    pub(crate) async fn with_engines() -> Self {
        let mut sandbox = Self::new().await;
        let python = super::installed("python3");
        sandbox.variables = vec![("KILN_TOOLS", format!("mjx={}", python.display()))];
        sandbox
    }

    /// Runs the code in this folder, and fails the test if it raises.
    #[track_caller]
    pub(crate) fn python(&self, code: &str) {
        let mut command = Command::new(super::installed("python3"));
        let output = command
            .args(["-c", code])
            .current_dir(self.path(""))
            .output();
        let output = output.unwrap();
        let printed = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success(),
            "{printed}\n`make test` provides the packages"
        );
    }
}
