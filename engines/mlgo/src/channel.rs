//! The host's end of LLVM's interactive channel: two pipes, on which clang describes each call
//! site and is told whether to inline it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags};
use serde::Deserialize;

use crate::flags::lists::List;
use crate::sites::Sites;

const MAX_LINE_BYTES: u64 = 1 << 20;

/// How clang is to put its questions.
#[derive(Clone, Copy)]
pub(crate) struct Asking {
    /// Each has the heuristic's answer with it.
    pub with_default: bool,
    /// Clang stops inlining once the module has doubled, which its heuristic does not.
    pub bounded: bool,
}

impl Asking {
    /// So that the answers can be exactly those of a plain compile.
    pub(crate) const AS_HEURISTIC: Self = Self {
        with_default: true,
        bounded: false,
    };

    /// LLVM's options for the channel whose files are `base` with `.in` and `.out`.
    pub(crate) fn options(self, base: &str) -> Vec<String> {
        let always = [
            "-enable-ml-inliner=release".to_owned(),
            format!("-inliner-interactive-channel-base={base}"),
        ];
        let others = [
            (!self.bounded).then_some("-ml-advisor-size-increase-threshold=1000"),
            (self.with_default).then_some("-inliner-interactive-include-default"),
        ];
        let others = others.into_iter().flatten().map(str::to_owned);
        always.into_iter().chain(others).collect()
    }
}

/// An embedded command, less what `kiln cc` added with [`Asking::options`].
pub(crate) fn without_options(command: &[u8]) -> Vec<u8> {
    let own =
        List("-enable-ml-inliner= -inliner-interactive- -ml-advisor-size-increase-threshold=");
    let mut words = Vec::new();
    for word in command.split_inclusive(|&byte| byte == 0) {
        match own.starts(&String::from_utf8_lossy(word)) {
            true => drop(words.pop()),
            false => words.push(word),
        }
    }
    words.concat()
}

#[derive(Deserialize)]
struct Header {
    features: Vec<Tensor>,
}

#[derive(Deserialize)]
struct Tensor {
    name: String,
    r#type: String,
    shape: Vec<u64>,
}

pub(crate) struct Channel {
    pub questions: File,
    pub answers: File,
}

impl Channel {
    pub(crate) fn create_fifos(base: &Path) -> io::Result<()> {
        ["in", "out"].into_iter().try_for_each(|end| {
            let path = base.with_extension(end);
            Ok(rustix::fs::mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?)
        })
    }

    /// Both are opened both ways, so that nothing blocks on a clang that never opens them.
    pub(crate) fn open_fifos(base: &Path) -> io::Result<Self> {
        let open = |end| {
            let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
            rustix::fs::open(base.with_extension(end), flags, Mode::empty())
        };
        Ok(Self {
            questions: open("out")?.into(),
            answers: open("in")?.into(),
        })
    }

    /// Answers clang until it exits, which gives true, or `advise` has no answer. `advise` is given
    /// the module's sites so far. `until_readable` gives false once clang has exited.
    pub(crate) fn serve(
        &self,
        until_readable: impl Fn(BorrowedFd) -> io::Result<bool>,
        sites: &mut Sites,
        mut advise: impl FnMut(&mut Sites) -> Option<bool>,
    ) -> io::Result<bool> {
        let mut questions = BufReader::new(Observations(&self.questions, until_readable));
        let mut serve = || {
            while read_site(&mut questions, sites)? {
                let Some(answer) = advise(sites) else {
                    return Ok(false);
                };
                sites.answers.push(answer);
                (&self.answers).write_all(&i64::from(answer).to_ne_bytes())?;
            }
            Ok(true)
        };
        serve().or_else(|error: io::Error| match error.kind() {
            // Its exit status says why it stopped in the middle.
            io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe => Ok(true),
            io::ErrorKind::InvalidData | io::ErrorKind::WouldBlock => Err(invalid(format!(
                "clang's channel is not as expected: {error}"
            ))),
            _ => Err(error),
        })
    }
}

/// What clang sends, up to its exit.
struct Observations<'a, F>(&'a File, F);

impl<F: Fn(BorrowedFd) -> io::Result<bool>> Read for Observations<'_, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.1(self.0.as_fd())? {
            true => self.0.read(buffer),
            false => Ok(0),
        }
    }
}

/// Adds the next site's values, or returns false at the end. A header starts a new module, of which
/// one command can have several.
pub(crate) fn read_site(questions: &mut impl BufRead, sites: &mut Sites) -> io::Result<bool> {
    let mut line = Vec::new();
    while !line.starts_with(b"{\"observation\"") {
        line.clear();
        if questions
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)?
            == 0
        {
            return Ok(false);
        }
        if line.starts_with(b"{\"features\"") {
            *sites = Sites {
                features: features(&line)?,
                ..Sites::default()
            };
        }
    }
    // The values are raw bytes, and a newline follows them.
    line.resize(sites.features.len() * size_of::<i64>() + 1, 0);
    questions.read_exact(&mut line)?;
    let (values, end) = line.as_chunks();
    if values.is_empty() || end != b"\n" {
        return Err(invalid("an observation does not match the header"));
    }
    (sites.values).extend(values.iter().copied().map(i64::from_ne_bytes));
    Ok(true)
}

fn features(header: &[u8]) -> io::Result<Vec<String>> {
    let header: Header = serde_json::from_slice(header).map_err(invalid)?;
    let name = |tensor: Tensor| match (tensor.r#type.as_str(), tensor.shape.as_slice()) {
        ("int64_t", [1]) => Ok(tensor.name),
        _ => Err(invalid(format!("{:?} is not one int64", tensor.name))),
    };
    header.features.into_iter().map(name).collect()
}

fn invalid(problem: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = concat!(
        r#"{"features":[{"name":"a","type":"int64_t","port":0,"shape":[1]}]}"#,
        "\n{\"context\":\"\"}\n"
    );

    fn read(parts: &[&[u8]]) -> io::Result<Vec<i64>> {
        let (stream, mut sites) = (parts.concat(), Sites::default());
        let mut stream = stream.as_slice();
        while read_site(&mut stream, &mut sites)? {}
        Ok(sites.values)
    }

    #[test]
    fn values_are_read_by_length_even_if_they_hold_newlines() {
        let (header, site) = (HEADER.as_bytes(), b"{\"observation\":0}\n");
        let [ten, negative] = [10, -7].map(i64::to_ne_bytes);
        let values = read(&[header, site, &ten, b"\n", site, &negative, b"\n"]);
        assert_eq!(values.unwrap(), [10, -7]);

        let floats = HEADER.replace("int64_t", "float");
        for stream in [
            &[header, site, &ten, b"x"][..],
            &[site, b"\n"],
            &[floats.as_bytes()],
        ] {
            assert_eq!(read(stream).unwrap_err().kind(), io::ErrorKind::InvalidData);
        }
    }
}
