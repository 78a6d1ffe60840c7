//! The form of mpiexec's messages: a 32-bit length, and then fields that each end in a zero byte.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;

/// The bytes are no message of this version.
#[derive(Debug, PartialEq)]
pub struct Malformed;

const HEADER: usize = size_of::<u32>();

pub struct Writer(Vec<u8>);

impl Default for Writer {
    fn default() -> Self {
        Self(vec![0; HEADER])
    }
}

impl Writer {
    pub fn text(&mut self, field: impl AsRef<OsStr>) -> &mut Self {
        self.0.extend(field.as_ref().as_bytes().iter().take_while(|&&byte| byte != 0));
        self.0.push(0);
        self
    }

    pub fn value(&mut self, field: impl ToString) -> &mut Self {
        self.text(field.to_string())
    }

    pub fn optional(&mut self, field: Option<impl AsRef<OsStr>>) -> &mut Self {
        match field {
            Some(field) => self.value(true).text(field),
            None => self.value(false),
        }
    }

    pub fn list<T>(&mut self, items: &[T], mut write: impl FnMut(&mut Self, &T)) -> &mut Self {
        self.value(items.len());
        items.iter().for_each(|item| write(self, item));
        self
    }

    /// A length, and then bytes that may be zero.
    pub fn bytes(&mut self, field: &[u8]) -> &mut Self {
        self.value(field.len()).0.extend(field);
        self
    }

    pub fn finish(mut self) -> Vec<u8> {
        let length = (self.0.len() - HEADER) as u32;
        self.0[..HEADER].copy_from_slice(&length.to_le_bytes());
        self.0
    }
}

pub struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    pub fn text(&mut self) -> Option<OsString> {
        let (field, rest) = self.0.split_at(self.0.iter().position(|&byte| byte == 0)?);
        self.0 = &rest[1..];
        Some(OsStr::from_bytes(field).into())
    }

    pub fn value<T: FromStr>(&mut self) -> Option<T> {
        self.text()?.to_str()?.parse().ok()
    }

    pub fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<Option<T>> {
        if self.value()? { read(self).map(Some) } else { Some(None) }
    }

    pub fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.value::<usize>()?).map(|_| read(self)).collect()
    }

    pub fn bytes(&mut self) -> Option<Vec<u8>> {
        let length: usize = self.value()?;
        self.0.split_off(..length).map(Vec::from)
    }

    /// Removes the first message from `received` and reads it, if all of it has come.
    pub fn take<T>(
        received: &mut Vec<u8>, read: impl FnOnce(&mut Reader) -> Option<T>,
    ) -> Result<Option<T>, Malformed> {
        let Some((length, rest)) = received.split_first_chunk() else { return Ok(None) };
        let Some(fields) = rest.get(..u32::from_le_bytes(*length) as usize) else { return Ok(None) };
        let message = read(&mut Reader(fields)).ok_or(Malformed)?;
        received.drain(..HEADER + fields.len());
        Ok(Some(message))
    }
}
