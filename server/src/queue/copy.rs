//! Rows in the binary format of Postgres's COPY, which loads several times faster than INSERT.

use bytes::BufMut;
use sqlx::postgres::PgArgumentBuffer;
use sqlx::{Encode, PgConnection, Postgres};

use crate::Result;

/// The signature, no flags, and no extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const NULL: i32 = -1;
const TRAILER: i16 = -1;

/// sqlx's own buffer, so that a field is encoded just as a parameter would be.
pub(crate) struct Rows {
    buffer: PgArgumentBuffer,
    columns: i16,
}

impl Rows {
    pub(crate) fn new(columns: i16) -> Self {
        let mut buffer = PgArgumentBuffer::default();
        buffer.put_slice(HEADER);
        Self { buffer, columns }
    }

    pub(crate) fn start_row(&mut self) -> &mut Self {
        self.buffer.put_i16(self.columns);
        self
    }

    /// Appends the row's next field, whose type must be exactly the column's.
    pub(crate) fn field<'a>(&mut self, value: impl Encode<'a, Postgres>) -> Result<&mut Self> {
        let length_at = self.buffer.len();
        self.buffer.put_i32(NULL);
        let start = self.buffer.len();
        let encoded = value.encode(&mut self.buffer);
        if !encoded.map_err(sqlx::Error::Encode)?.is_null() {
            let length = (self.buffer.len() - start) as u32;
            self.buffer[length_at..start].copy_from_slice(&length.to_be_bytes());
        }
        Ok(self)
    }

    pub(crate) async fn send(
        mut self,
        connection: &mut PgConnection,
        statement: &str,
    ) -> Result<()> {
        self.buffer.put_i16(TRAILER);
        let mut copy = connection.copy_in_raw(statement).await?;
        for piece in self.buffer.chunks(64 << 10) {
            copy.send(piece).await?;
        }
        copy.finish().await?;
        Ok(())
    }
}
