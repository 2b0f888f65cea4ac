//! What a registered program needs in order to start: a script's interpreter, and the Python
//! environment that either belongs to.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use prost::Message;

use super::identity;

/// The kernel reads no more of a script's first line.
const FIRST_LINE_BYTES: u64 = 256;
const VENV_FILE: &str = "pyvenv.cfg";
/// Never the whole folder, which may be a checkout, or `~/.local` with Kiln's own tokens in it.
const PARTS: [&str; 4] = ["bin", "lib", "lib64", VENV_FILE];

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Installation {
    #[prost(string, repeated, tag = "1")]
    pub readable: Vec<String>,
    /// The environment's programs, which come first on PATH as they do once it is activated.
    #[prost(string, optional, tag = "2")]
    pub programs: Option<String>,
}

/// The program that a script's first line names.
pub(crate) fn interpreter(script: &Path) -> Option<PathBuf> {
    let start = File::open(script).ok()?.take(FIRST_LINE_BYTES);
    let line = BufReader::new(start).lines().next()?.ok()?;
    Some(line.strip_prefix("#!")?.split_whitespace().next()?.into())
}

impl Installation {
    pub(super) async fn of(program: &Path) -> Self {
        let (mut readable, interpreter) = (BTreeSet::new(), interpreter(program));
        if let Some(interpreter) = &interpreter {
            readable.insert(interpreter.clone());
            readable.extend(
                identity::libraries(interpreter)
                    .await
                    .into_iter()
                    .map(PathBuf::from),
            );
        }
        // A link may lead into an environment, as pipx's do, or out of one to its base.
        let given = [program.to_owned()].into_iter().chain(interpreter);
        let spellings = given.flat_map(|path| [Some(path.clone()), path.canonicalize().ok()]);
        let roots = spellings
            .flatten()
            .filter_map(|path| python_root(path.parent()?));
        let mut roots = Vec::from_iter(roots);
        roots.extend(Vec::from_iter(
            roots.iter().filter_map(|root| base_of(root)),
        ));
        for root in &roots {
            readable.extend(PARTS.map(|part| root.join(part)));
            // Debian's is a link into /etc.
            readable.extend(libraries(root).map(|folder| folder.join("sitecustomize.py")));
        }
        let text = |path: PathBuf| path.into_os_string().into_string().ok();
        let is_environment = |root: &PathBuf| is_environment(root);
        Self {
            readable: readable.into_iter().filter_map(text).collect(),
            programs: (roots.into_iter().find(is_environment))
                .and_then(|root| text(root.join("bin"))),
        }
    }
}

fn is_environment(root: &Path) -> bool {
    root.join(VENV_FILE).is_file() || root.join("conda-meta").is_dir()
}

/// The environment or installation of Python whose programs are in `bin`.
fn python_root(bin: &Path) -> Option<PathBuf> {
    let root = bin.parent().filter(|_| bin.ends_with("bin"))?;
    let is_python = is_environment(root) || libraries(root).any(|it| it.join("os.py").is_file());
    is_python.then(|| root.to_owned())
}

/// Its `lib/python3.N` folders.
fn libraries(root: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(root.join("lib"))
        .into_iter()
        .flatten()
        .flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("python"));
    named.map(|entry| entry.path())
}

/// The installation that a virtual environment was made from.
fn base_of(root: &Path) -> Option<PathBuf> {
    let linked = root.join("bin/python").canonicalize().ok()?;
    let settings = fs::read_to_string(root.join(VENV_FILE)).ok()?;
    let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
    let (_, home) = pairs.find(|(key, _)| key.trim() == "home")?;
    let by_link = python_root(linked.parent()?).filter(|base| base != root);
    by_link.or_else(|| python_root(Path::new(home.trim())))
}
