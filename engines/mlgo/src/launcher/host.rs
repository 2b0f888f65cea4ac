//! Running a build's clang with a channel to this process.
//!
//! The channel's path is on the command line, so it must be the same every time, although many
//! commands run at once. Clang therefore inherits two pipes and a folder under fixed numbers. The
//! folder has links to the pipes, and is reached through `/proc/self/fd`. Unlike a FIFO, such a pipe
//! never blocks whoever opens it, and it ends a clang that writes to it after this process is gone.

use std::env;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Seek};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, ExitStatus, Stdio};

use rustix::process::{self as system, Pid, PidfdFlags, Signal};
use sha2::{Digest, Sha256};

use super::command::Command;
use crate::Abilities;
use crate::channel::{Asking, Channel};
use crate::process::poll;
use crate::session::PROBE;
use crate::sites::Sites;

/// Above those that make and shells pass on.
const ANSWERS: i32 = 197;
const QUESTIONS: i32 = 198;
const FOLDER: i32 = 199;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Streams {
    Passed,
    OnlyOnFailure,
    Discarded,
}

/// This user's folder for the links, and for what is known about compilers.
pub(super) struct Host {
    folder: PathBuf,
}

fn unless_it_exists(made: io::Result<()>) -> io::Result<()> {
    match made {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
}

impl Host {
    pub(super) fn open() -> io::Result<Self> {
        let user = system::geteuid().as_raw();
        let folder = env::temp_dir().join(format!("kiln-cc-{user}"));
        let made = unless_it_exists(DirBuilder::new().mode(0o700).create(&folder));
        let problem = match made.and_then(|()| folder.symlink_metadata()) {
            Ok(facts) if facts.is_dir() && facts.uid() == user => return Ok(Self { folder }),
            Ok(_) => "it is not a folder of this user".to_owned(),
            Err(error) => error.to_string(),
        };
        let folder = folder.display();
        Err(io::Error::other(format!(
            "cannot use {folder}: {problem}; set TMPDIR to another folder"
        )))
    }

    /// The path by which clang finds a channel with this name.
    pub(super) fn channel(&self, name: &str) -> io::Result<String> {
        let name = format!("{name:.32}");
        for (end, number) in [("in", ANSWERS), ("out", QUESTIONS)] {
            let link = self.folder.join(&name).with_extension(end);
            unless_it_exists(symlink(format!("/proc/self/fd/{number}"), link))?;
        }
        Ok(format!("/proc/self/fd/{FOLDER}/{name}"))
    }

    /// A file for the command's compiler as it is now. Ccache may find the real one on PATH.
    fn file_for(&self, command: &Command, ending: &str) -> io::Result<PathBuf> {
        let mut key = Sha256::new_with_prefix(command.compiler());
        key.update(env::var_os("PATH").unwrap_or_default().as_encoded_bytes());
        for file in command.program_files() {
            let facts = fs::metadata(&file)?;
            key.update(format!("{file:?} {} {:?}", facts.len(), facts.modified()?));
        }
        Ok(self.folder.join(format!("{:x}.{ending}", key.finalize())))
    }

    /// True only the first time that it is asked about a compiler.
    pub(super) fn is_new(&self, command: &Command) -> io::Result<bool> {
        Ok(File::create_new(self.file_for(command, "seen")?).is_ok())
    }

    /// Nothing, if the compiler has no channel.
    pub(super) fn abilities(&self, command: &Command) -> Result<Option<Abilities>, super::Error> {
        let file = self.file_for(command, "json")?;
        if let Ok(Ok(known)) = fs::read(&file).map(|json| serde_json::from_slice(&json)) {
            return Ok(Some(known));
        }
        let scratch = tempfile::tempdir_in(&self.folder)?;
        let (module, result) = (
            scratch.path().join("probe.ll"),
            scratch.path().join("result"),
        );
        fs::write(&module, PROBE)?;
        let options = Asking::AS_HEURISTIC.options(&self.channel("probe")?);
        let mut probe = process::Command::new(command.compiler());
        probe.args(options.iter().flat_map(|option| ["-mllvm", option]));
        probe.args(["-Oz", "-c", "-o"]).args([&result, &module]);
        probe.env("CCACHE_DISABLE", "1").stdin(Stdio::null());
        let mut seen = Sites::default();
        let note = |sites: &mut Sites| {
            seen = sites.clone();
            seen.answers.push(true);
            Ok(true)
        };
        self.run(probe, Streams::Discarded, note)
            .map_err(command.not_started())?;
        let Some(abilities) = Abilities::of_probe(seen) else {
            return Ok(None);
        };
        fs::write(
            &result,
            serde_json::to_vec(&abilities).map_err(io::Error::from)?,
        )?;
        fs::rename(result, file)?;
        Ok(Some(abilities))
    }

    pub(super) fn run(
        &self,
        mut command: process::Command,
        streams: Streams,
        mut advise: impl FnMut(&mut Sites) -> io::Result<bool>,
    ) -> io::Result<ExitStatus> {
        let ((questions, for_questions), (for_answers, answers)) = (io::pipe()?, io::pipe()?);
        let inherited = [
            (for_answers.into(), ANSWERS),
            (for_questions.into(), QUESTIONS),
            (File::open(&self.folder)?.into(), FOLDER),
        ];
        let mut printed = None;
        if streams != Streams::Passed {
            let file = printed.insert(tempfile::tempfile_in(&self.folder)?);
            command.stdout(file.try_clone()?).stderr(file.try_clone()?);
        }
        pass_on(&mut command, inherited);
        let mut clang = command.spawn()?;
        let exit = system::pidfd_open(Pid::from_child(&clang), PidfdFlags::empty())?;
        let channel = Channel {
            questions: OwnedFd::from(questions).into(),
            answers: OwnedFd::from(answers).into(),
        };
        let mut failure = None;
        let served = channel.serve(
            |source| Ok(poll([source, exit.as_fd()], None)?[0]),
            &mut Sites::default(),
            |sites| advise(sites).map_err(|error| failure = Some(error)).ok(),
        );
        if let Some(error) = served.err().or(failure) {
            system::pidfd_send_signal(&exit, Signal::TERM)?;
            return clang.wait().and(Err(error));
        }
        let status = clang.wait()?;
        if let (Some(mut file), Streams::OnlyOnFailure, false) =
            (printed, streams, status.success())
        {
            file.rewind()?;
            io::copy(&mut file, &mut io::stderr())?;
        }
        Ok(status)
    }
}

/// Gives the program each file under its number, and has it told to end if this process dies.
/// Ccache passes that signal on to the compiler.
#[allow(unsafe_code)]
fn pass_on(command: &mut process::Command, files: [(OwnedFd, i32); 3]) {
    let prepare = move || {
        system::set_parent_process_death_signal(Some(Signal::TERM))?;
        for (file, number) in &files {
            // SAFETY: `file` is open, and nothing in the new process uses the number.
            if unsafe { libc::dup2(file.as_raw_fd(), *number) } < 0 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(prepare) };
}
