//! The host's end of LLVM's interactive channel: two FIFOs, on which clang describes each call
//! site and is told whether to inline it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags};
use serde::Deserialize;

use crate::process::Process;
use crate::{Cause, Error};

/// Clang adds `.in` and `.out` to it.
pub(crate) const BASE: &str = "channel";
const MAX_LINE_BYTES: u64 = 1 << 20;

/// The call sites of one compile, in the order that clang offered them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sites {
    pub features: Vec<String>,
    /// For each site, a value for each feature.
    pub values: Vec<i64>,
    pub answers: Vec<bool>,
}

/// One call site.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    features: &'a [String],
    values: &'a [i64],
}

impl Site<'_> {
    /// 0 for a feature that this clang lacks.
    pub(crate) fn get(self, feature: &str) -> i64 {
        let column = self.features.iter().position(|name| name == feature);
        column.map_or(0, |column| self.values[column])
    }
}

impl Sites {
    pub(crate) fn site(&self, index: usize) -> Site<'_> {
        let width = self.features.len();
        Site {
            features: &self.features,
            values: &self.values[index * width..][..width],
        }
    }

    /// The sites that have been answered.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Site<'_>> {
        (0..self.answers.len()).map(|index| self.site(index))
    }

    pub(crate) fn set(&mut self, index: usize, feature: &str, value: i64) {
        if let Some(column) = self.features.iter().position(|name| name == feature) {
            self.values[index * self.features.len() + column] = value;
        }
    }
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
    questions: File,
    answers: File,
}

impl Channel {
    pub(crate) fn create(folder: &Path) -> io::Result<()> {
        ["in", "out"].into_iter().try_for_each(|end| {
            let path = folder.join(BASE).with_extension(end);
            Ok(rustix::fs::mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?)
        })
    }

    /// Both are opened both ways, so that nothing blocks on a clang that never opens them.
    pub(crate) fn open(folder: &Path) -> io::Result<Self> {
        let open = |end| {
            let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
            rustix::fs::open(folder.join(BASE).with_extension(end), flags, Mode::empty())
        };
        Ok(Self {
            questions: open("out")?.into(),
            answers: open("in")?.into(),
        })
    }

    /// Answers clang until it exits, which gives true, or `advise` has no answer. `advise` is given
    /// the sites so far, of which the last is the one to answer.
    pub(crate) fn serve(
        &self,
        clang: &Process,
        sites: &mut Sites,
        mut advise: impl FnMut(&mut Sites) -> Option<bool>,
    ) -> Result<bool, Error> {
        let mut questions = BufReader::new(Observations(&self.questions, clang));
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
            io::ErrorKind::UnexpectedEof => Ok(true),
            io::ErrorKind::InvalidData | io::ErrorKind::WouldBlock => {
                Err(Cause::Error.error(format!("clang's channel is not as expected: {error}")))
            }
            _ => Err(clang.explain(error)),
        })
    }
}

/// What clang sends, up to its exit.
struct Observations<'a>(&'a File, &'a Process);

impl Read for Observations<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.1.until_readable(self.0.as_fd())? {
            true => self.0.read(buffer),
            false => Ok(0),
        }
    }
}

/// Adds the next site's values, or returns false at the end.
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
        if line.starts_with(b"{\"features\"") && sites.features.is_empty() {
            sites.features = features(&line)?;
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
