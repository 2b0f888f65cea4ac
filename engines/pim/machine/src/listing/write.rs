//! Writes a program as gzip JSON that both pimsim-nn and its HEAPLab fork load.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::isa::{Instruction, Program};

/// Text is handed to the compressor in pieces of about this size.
const CHUNK_BYTES: usize = 1 << 17;
/// Instruction streams are so repetitive that higher levels gain little, and are much slower.
const LEVEL: u32 = 2;

/// Streams `program` to `sink`, one instruction to a line. The bytes depend on nothing else.
pub fn write(program: &Program, sink: impl Write) -> io::Result<()> {
    let mut gzip = GzEncoder::new(sink, Compression::new(LEVEL));
    let mut text = Vec::with_capacity(2 * CHUNK_BYTES);
    write_config(program, &mut text)?;
    for core in &program.cores {
        write!(text, ",\n\"core{}\":[", core.core.0)?;
        for (index, instruction) in core.instructions.iter().enumerate() {
            text.extend_from_slice(if index == 0 { b"\n" } else { b",\n" });
            push_instruction(instruction, &mut text);
            if text.len() >= CHUNK_BYTES {
                gzip.write_all(&text)?;
                text.clear();
            }
        }
        text.push(b']');
    }
    text.extend_from_slice(b"}\n");
    gzip.write_all(&text)?;
    gzip.finish()?.flush()
}

fn write_config(program: &Program, text: &mut Vec<u8>) -> io::Result<()> {
    let count = program.cores.last().map_or(0, |last| last.core.index() + 1);
    write!(
        text,
        r#"{{"config":{{"core_cnt":{count},"array_group_map":{{"#
    )?;
    for (index, core) in program.cores.iter().enumerate() {
        let comma = if index == 0 { "" } else { "," };
        write!(text, r#"{comma}"core{}":"#, core.core.0)?;
        serde_json::to_writer(&mut *text, &core.groups)?;
    }
    text.write_all(b"}}")
}

fn push_instruction(instruction: &Instruction, text: &mut Vec<u8>) {
    text.extend_from_slice(b"{\"op\":\"");
    text.extend_from_slice(instruction.mnemonic().as_bytes());
    text.push(b'"');
    let mut digits = itoa::Buffer::new();
    let mut field = |key: &str, value: i64| {
        text.extend_from_slice(b",\"");
        text.extend_from_slice(key.as_bytes());
        text.extend_from_slice(b"\":");
        text.extend_from_slice(digits.format(value).as_bytes());
    };
    instruction.for_each_field(&mut field);
    // The simulators read these two operands under a second key as well.
    match *instruction {
        Instruction::Lmv { len, .. } => field("size", len.into()),
        Instruction::Send { rs1, .. } => field("rd", rs1.0.into()),
        _ => {}
    }
    text.push(b'}');
}
