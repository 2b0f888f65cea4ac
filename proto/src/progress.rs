//! The two parts of a progress report's stage.

use crate::v1::Progress;

impl Progress {
    pub fn stage_name(&self) -> &str {
        self.stage.split(':').next().unwrap_or_default()
    }

    pub fn detail(&self) -> Option<&str> {
        Some(self.stage.split_once(':')?.1.trim_start())
    }
}
