//! The descriptor that reads go through, and the alignment that they need.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use memmap2::MmapMut;
use rustix::fs::{AtFlags, StatxFlags, statx};

/// For file systems and kernels that report none. It suits every common device.
const USUAL_ALIGNMENT: u32 = 4096;
const MAX_ALIGNMENT: u32 = 64 << 10;

#[derive(Debug)]
pub(crate) struct Source {
    pub file: File,
    pub name: String,
    /// Of a read's offset and length.
    pub alignment: u64,
}

impl Source {
    pub(crate) fn buffered(file: File, name: &str) -> Self {
        Self {
            file,
            name: name.to_owned(),
            alignment: 1,
        }
    }

    /// Opens the same file again with `O_DIRECT`, and sees that a read works.
    pub(crate) fn direct(file: &File, name: &str) -> io::Result<Self> {
        let alignment = direct_alignment(file)?;
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_DIRECT)
            .open(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        file.read_at(&mut MmapMut::map_anon(alignment as usize)?, 0)?;
        Ok(Self {
            file,
            name: name.to_owned(),
            alignment: alignment.into(),
        })
    }

    pub(crate) fn align_down(&self, offset: u64) -> u64 {
        offset & !(self.alignment - 1)
    }
}

fn direct_alignment(file: &File) -> io::Result<u32> {
    let facts = statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN).ok();
    let Some(facts) = facts.filter(|facts| facts.stx_mask & StatxFlags::DIOALIGN.bits() != 0)
    else {
        return Ok(USUAL_ALIGNMENT);
    };
    // Buffers start on a page, and a resumed read a whole number of blocks further on.
    let memory = facts.stx_dio_mem_align;
    match facts.stx_dio_offset_align {
        0 => Err(io::Error::other("the file system does not offer it")),
        offset @ ..=MAX_ALIGNMENT if offset.is_power_of_two() && memory <= USUAL_ALIGNMENT => {
            Ok(offset.max(memory))
        }
        offset => Err(io::Error::other(format!(
            "it needs an alignment of {offset} bytes"
        ))),
    }
}
