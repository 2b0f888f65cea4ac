//! Where output goes: results to stdout, as text or one JSON value, and all else to stderr.

use std::fmt::Display;
use std::io::{self, Write};

use serde_json::Value;

use kiln_client::{Error, Result};

/// The form of a command's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Text,
    Json,
}

impl Output {
    pub fn print<T: Display>(
        self,
        json: impl FnOnce() -> Value,
        text: impl FnOnce() -> T,
    ) -> Result<()> {
        match self {
            Self::Json => print(format_args!("{:#}", json())),
            Self::Text => match text().to_string().trim_end() {
                "" => Ok(()),
                text => print(text),
            },
        }
    }
}

/// Writes a line to stdout. A reader that has seen enough, such as `head`, is not an error.
pub fn print(line: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{}", inert(line)) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Failed(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line to stderr. If that fails there is nowhere left to say so.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", inert(line));
}

/// Names and logs come from other people's files, and a terminal would obey the control codes in
/// them. They are spelt out as JSON spells them, so that JSON keeps its value.
pub(crate) fn inert(text: impl Display) -> String {
    let mut inert = String::new();
    for character in text.to_string().chars() {
        match character {
            '\n' | '\t' => inert.push(character),
            code if code.is_control() => inert += &format!("\\u{:04x}", u32::from(code)),
            _ => inert.push(character),
        }
    }
    inert
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_codes_are_spelt_out_and_json_keeps_its_value() {
        let name = "é\u{1b}]0;title\u{7}\r\u{9b}2J\u{7f}\tend\n";
        let shown = "é\\u001b]0;title\\u0007\\u000d\\u009b2J\\u007f\tend\n";
        assert_eq!(inert(name), shown);
        let printed = inert(Value::from(name));
        assert!(!printed.contains(char::is_control));
        assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), name);
    }
}
