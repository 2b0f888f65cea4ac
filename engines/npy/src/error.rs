//! Why a file has no usable header.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum HeaderError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the file is empty; save the array with numpy.save")]
    Empty,
    #[error(
        "this is a zip archive, such as a .npz or .pt file; save the one array with numpy.save"
    )]
    Zip,
    #[error("the file is compressed; unpack it with gunzip")]
    Gzip,
    #[error("this is not a .npy file; save the array with numpy.save")]
    NotNpy,
    #[error("it has .npy version {major}.{minor}; save it as version 1.0, 2.0 or 3.0")]
    Version { major: u8, minor: u8 },
    /// It ends before it has said how long its header is.
    #[error("it is truncated inside its header; copy or save it again")]
    TruncatedPrefix,
    #[error(
        "it is truncated: it has {size} bytes and its header calls for {needed}; copy or save it again"
    )]
    Truncated { size: u64, needed: u64 },
    #[error("the .npy header is damaged ({0}); save the array again")]
    Damaged(#[from] Damage),
    #[error("its dtype {code:?} is not one that NumPy writes; save it with numpy.save")]
    UnknownDtype { code: String },
    #[error(
        "it holds Python objects, which are pickled and have no fixed size; \
         convert it with astype to a numeric or fixed-width type"
    )]
    Objects,
}

#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error("it is over 16 MiB long")]
    TooLong,
    #[error("at character {0}")]
    Syntax(usize),
    #[error("it has no {0}")]
    MissingKey(&'static str),
    #[error("its descr is no dtype")]
    Descr,
    #[error("fortran_order is not True or False")]
    Order,
    #[error("its shape is not a tuple of sizes")]
    Shape,
    #[error("its shape is too large")]
    HugeShape,
}
