//! An engine in a process of its own. It reads a task from the first line of stdin, writes a
//! message on each line of stdout, and lives on until stdin closes, so that its caller can read
//! its peak memory. `rollout/mjx.py` does the same.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Error, model, rollout};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Rollout(rollout::Task),
    Model(model::Task),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Progress {
        stage: String,
        done: u64,
        total: u64,
    },
    Warning(String),
    Done(Value),
    Failed(Error),
}

pub type Observer<'a> = &'a (dyn Fn(Message) + Sync);

impl Message {
    pub(crate) fn progress(stage: &str, done: u32, total: u32) -> Self {
        Self::Progress {
            stage: stage.to_owned(),
            done: done.into(),
            total: total.into(),
        }
    }

    /// A library may have left a line unfinished, so this starts a new one.
    pub(crate) fn send(self) {
        // If the caller has gone, this process is about to be killed.
        let _ = writeln!(io::stdout(), "\n{}", json!(self));
    }
}

pub fn serve() -> io::Result<()> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let outcome = match serde_json::from_str(&line)? {
        Task::Rollout(task) => rollout::run(&task, &Message::send).map(|done| json!(done)),
        Task::Model(task) => model::run(&task, &Message::send).map(|done| json!(done)),
    };
    outcome.map_or_else(Message::Failed, Message::Done).send();
    io::stdin().read_line(&mut line).map(drop)
}
