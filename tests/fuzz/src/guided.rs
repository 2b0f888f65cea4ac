//! Hands a property to libFuzzer, which `scripts/fuzz.sh` links in.

use std::ffi::{CString, c_char, c_int};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{env, fs, path::Path, ptr, slice};

type Property<'a> = &'a dyn Fn(&[u8]) -> bool;

static PROPERTY: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(
        count: *mut c_int,
        arguments: *mut *const *const c_char,
        each: extern "C" fn(*const u8, usize) -> c_int,
    ) -> c_int;
}

/// A panic cannot leave it, so it aborts the process, and libFuzzer saves the input.
extern "C" fn each(bytes: *const u8, length: usize) -> c_int {
    // SAFETY: `run` keeps the property alive, and libFuzzer the bytes, for as long as this call.
    unsafe { (*PROPERTY.load(Relaxed).cast::<Property>())(slice::from_raw_parts(bytes, length)) };
    0
}

/// libFuzzer ends the process. `KILN_FUZZ_FLAGS` has its flags, and last the folder for its inputs.
pub fn run(samples: &[Vec<u8>], mut property: Property) {
    let flags = env::var("KILN_FUZZ_FLAGS").unwrap();
    let inputs = Path::new(flags.lines().last().unwrap());
    for (number, sample) in samples.iter().enumerate() {
        fs::write(inputs.join(format!("sample-{number}")), sample).unwrap();
    }
    let words = ["fuzz"].into_iter().chain(flags.lines());
    let words = Vec::from_iter(words.map(|word| CString::new(word).unwrap()));
    let pointers = Vec::from_iter(words.iter().map(|word| word.as_ptr()));
    let (mut count, mut arguments) = (pointers.len() as c_int, pointers.as_ptr());
    PROPERTY.store((&raw mut property).cast(), Relaxed);
    // SAFETY: the arguments are `count` strings, which outlive the call.
    unsafe { LLVMFuzzerRunDriver(&raw mut count, &raw mut arguments, each) };
}
