//! The framing of a TFRecord file.

use std::io::{self, Write};

use crc::{CRC_32_ISCSI, Crc, Table};

static CRC32C: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_ISCSI);

fn masked_crc(bytes: &[u8]) -> [u8; 4] {
    let crc = CRC32C.checksum(bytes);
    crc.rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

pub(crate) fn write(file: &mut impl Write, payload: &[u8]) -> io::Result<()> {
    let length = (payload.len() as u64).to_le_bytes();
    [
        &length,
        &masked_crc(&length)[..],
        payload,
        &masked_crc(payload),
    ]
    .into_iter()
    .try_for_each(|part| file.write_all(part))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_record_is_framed_as_tensorflow_frames_it() {
        let mut file = Vec::new();
        super::write(&mut file, b"abc").unwrap();
        assert_eq!(
            file,
            b"\x03\0\0\0\0\0\0\0\xb0\x99\x49\x0eabc\x6e\x57\xf1\x21"
        );
    }
}
