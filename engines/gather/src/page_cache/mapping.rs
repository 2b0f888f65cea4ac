//! A file mapping that survives its file. Touching a page that was truncated away, or that the
//! device cannot read, raises SIGBUS. A handler then puts zeros in the mapping's place and marks
//! it, so the copy ends and its caller can discard it. Any other SIGBUS goes where it went before.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering, compiler_fence};
use std::{io, mem, ptr};

use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::param::page_size;

/// The start of a long piece speaks for the rest.
const MAX_PAGES_ASKED: usize = 64;

thread_local! {
    /// The mapping that this thread is reading.
    static READING: Cell<*const Mapping> = const { Cell::new(ptr::null()) };
}
static EARLIER_HANDLER: OnceLock<libc::sigaction> = OnceLock::new();

pub(crate) struct Mapping {
    pages: MmapRaw,
    faulted: AtomicBool,
}

/// The right to touch a mapping, on a thread whose faults are caught.
pub(crate) struct View<'a>(&'a MmapRaw);

impl Mapping {
    pub(crate) fn new(file: &File, bytes: u64) -> io::Result<Self> {
        EARLIER_HANDLER.get_or_init(install_handler);
        let mapping = Self::of(file, 0, bytes as usize)?;
        mapping.pages.advise(Advice::Random)?;
        Ok(mapping)
    }

    fn of(file: &File, offset: u64, bytes: usize) -> io::Result<Self> {
        let mut options = MmapOptions::new();
        Ok(Self {
            pages: options.offset(offset).len(bytes).map_raw_read_only(file)?,
            faulted: AtomicBool::new(false),
        })
    }

    /// Whether every copy that has ended so far came from the file.
    pub(crate) fn is_intact(&self) -> bool {
        !self.faulted.load(Ordering::SeqCst)
    }

    pub(crate) fn is_resident(&self, offset: u64, bytes: usize) -> bool {
        let (offset, page) = (offset as usize, page_size());
        let start = offset & !(page - 1);
        let length = (offset + bytes - start).min(MAX_PAGES_ASKED * page);
        let address = self.pages.as_mut_ptr().wrapping_add(start).cast();
        let mut pages = [1; MAX_PAGES_ASKED];
        // SAFETY: the call checks the address, and writes a byte for each page, which fit.
        let status = unsafe { libc::mincore(address, length, pages.as_mut_ptr()) };
        status == 0 && pages.iter().all(|page| page & 1 == 1)
    }

    pub(crate) fn read(&self, copy: impl FnOnce(View<'_>)) {
        struct Reading;
        impl Drop for Reading {
            fn drop(&mut self) {
                compiler_fence(Ordering::SeqCst);
                READING.set(ptr::null());
            }
        }
        READING.set(self);
        let _reading = Reading;
        compiler_fence(Ordering::SeqCst);
        copy(View(&self.pages));
    }
}

impl View<'_> {
    pub(crate) fn copy(&self, offset: u64, place: &mut [u8]) {
        let offset = offset as usize;
        assert!(offset + place.len() <= self.0.len());
        // SAFETY: the source is inside the mapping, which `place` cannot be since it is writable.
        // No reference to it is made, so a writer of the file changes only which bytes arrive.
        unsafe {
            (self.0.as_ptr().add(offset)).copy_to_nonoverlapping(place.as_mut_ptr(), place.len())
        }
    }

    /// Starts the page walk and the first cache miss of a copy that is to come.
    pub(crate) fn prefetch(&self, offset: u64) {
        let _address = self.0.as_ptr().wrapping_add(offset as usize);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch is a hint, which never faults, and every x86-64 has it.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(_address.cast());
        }
    }
}

/// Where `mincore` may not tell, it calls every page resident, even one far past the file's end.
pub(crate) fn reports_residency(file: &File, size: u64) -> bool {
    let size = file.metadata().map_or(size, |facts| facts.len());
    let beyond = Mapping::of(file, (size + 1).next_multiple_of(1 << 30), 1);
    beyond.is_ok_and(|beyond| !beyond.is_resident(0, 1))
}

fn install_handler() -> libc::sigaction {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the type that SA_SIGINFO asks for.
    unsafe {
        let [mut ours, mut earlier] = mem::zeroed::<[libc::sigaction; 2]>();
        ours.sa_sigaction = on_bus_error as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &ours, &mut earlier);
        earlier
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    type SigInfoHandler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    // SAFETY: the kernel passes a valid `info`. READING is set only while its mapping is borrowed
    // on this thread, and the pages that are replaced are that mapping's own. The earlier handler
    // is called as its flags say. Nothing here locks or allocates.
    unsafe {
        if let Some(Mapping { pages, faulted }) = READING.get().as_ref()
            && (*info).si_addr().addr().wrapping_sub(pages.as_ptr().addr()) < pages.len()
        {
            // First, so that no thread can copy zeros and then find the mapping intact.
            faulted.store(true, Ordering::SeqCst);
            let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let start = pages.as_mut_ptr().cast();
            if libc::mmap(start, pages.len(), libc::PROT_READ, flags, -1, 0) == start {
                return;
            }
        }
        match EARLIER_HANDLER.get() {
            Some(earlier)
                if earlier.sa_flags & libc::SA_SIGINFO != 0 && earlier.sa_sigaction > 1 =>
            {
                mem::transmute::<usize, SigInfoHandler>(earlier.sa_sigaction)(
                    signal, info, context,
                );
            }
            earlier => {
                libc::signal(signal, earlier.map_or(libc::SIG_DFL, |it| it.sa_sigaction));
                libc::raise(signal);
            }
        }
    }
}
