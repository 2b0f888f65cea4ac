//! The strategy of DGL GraphBolt's on-disk features, to measure against: one direct read for each
//! index, rounded out to the file system's block size. Two threads each submit 256 reads and wait
//! for all of them. Nothing is sorted, merged, registered or used again.

use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;
use std::{io, thread};

use futures::future::join_all;
use tokio_uring::fs::File;

use super::buffers::{Buffer, Slot};
use crate::batch::lock;
use crate::layout::Layout;
use crate::memory::FreeList;
use crate::source::Source;
use crate::{Error, Result, Rows, Stats};

const THREADS: usize = 2;
const GROUP: usize = 256;

pub(crate) fn gather(source: &Source, layout: &Layout, rows: &[u64]) -> Result<Rows> {
    let mut memory = FreeList::new(0).for_rows(rows.len(), layout.row_bytes)?;
    let groups = Mutex::new((rows.chunks(GROUP)).zip(memory.chunks_mut(GROUP * layout.row_bytes)));
    let work = || {
        let runtime = super::runtime().map_err(Error::Start)?;
        runtime.block_on(read_groups(source, layout, || lock(&groups).next()))
    };
    let mut stats = Stats::default();
    for outcome in
        thread::scope(|scope| [(); THREADS].map(|()| scope.spawn(work)).map(|t| t.join()))
    {
        stats += outcome.map_err(|_| Error::Bug("the baseline failed"))??;
    }
    Ok(Rows { memory, stats })
}

async fn read_groups<'a>(
    source: &Source,
    layout: &Layout,
    next: impl Fn() -> Option<(&'a [u64], &'a mut [u8])>,
) -> Result<Stats> {
    let block = source.file.metadata().map_err(Error::Start)?.blksize();
    let block = block.max(source.alignment) as usize;
    let file = &File::from_std(source.file.try_clone().map_err(Error::Start)?);
    let slots = Slot::cut(&[layout.row_bytes.next_multiple_of(block) + block; GROUP]);
    let mut buffers: Vec<_> =
        (slots.map_err(Error::Start)?.into_iter().map(Buffer::from)).collect();
    let mut stats = Stats::default();

    let read = async |((&row, place), buffer): ((&u64, &mut [u8]), Buffer)| {
        let offset = layout.offset(0, row);
        let skip = (offset % block as u64) as usize;
        let part = 0..(skip + place.len()).next_multiple_of(block);
        let (outcome, buffer) = buffer.read(file, offset - skip as u64, part).await;
        let whole = outcome.and_then(|count| match count >= skip + place.len() {
            true => Ok(count),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        });
        let count = whole.map_err(|error| Error::read(&source.name, offset, error))?;
        place.copy_from_slice(&buffer[skip..][..place.len()]);
        Ok::<_, Error>((count, buffer))
    };
    while let Some((rows, result)) = next() {
        let places = rows.iter().zip(result.chunks_mut(layout.row_bytes));
        for done in join_all(places.zip(buffers.drain(..rows.len())).map(&read)).await {
            let (count, buffer) = done?;
            buffers.push(buffer);
            stats.rows += 1;
            stats.requests += 1;
            stats.bytes_read += count as u64;
        }
    }
    Ok(stats)
}
