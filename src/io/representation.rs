//! How data is written in a file: as in memory, as "external32", or through a program's own conversions.

use std::ops::ControlFlow;

use crate::datatype::{Buffer, Datatype, Predefined, Scratch};
use crate::error::Result;
use crate::sync::{Lock, Shared};
use crate::{ensure, error};

/// Takes the program's buffer, how many basic elements to convert, their form in the file, and the index of the first.
pub type Conversion = Box<dyn Fn(&Buffer, usize, &mut [u8], usize) -> Result<()> + Send + Sync>;

/// Without a conversion, bytes move unchanged in that direction.
pub struct Registered {
    pub name: String,
    pub read: Option<Conversion>,
    pub write: Option<Conversion>,
    pub size_in_file: Box<dyn Fn(Predefined) -> Result<usize> + Send + Sync>,
}

#[derive(Clone)]
pub enum Representation {
    Native,
    /// The standard lets it be the same as native.
    Internal,
    External32,
    Registered(Shared<Registered>),
}

#[derive(Default)]
pub struct Representations(Lock<Vec<Representation>>);

impl Representations {
    fn among(registered: &[Representation], name: &str) -> Option<Representation> {
        let standard = [Representation::Native, Representation::Internal, Representation::External32];
        standard.iter().chain(registered).find(|known| known.name() == name).cloned()
    }

    pub fn find(&self, name: &str) -> Result<Representation> {
        let known = Self::among(&self.0.lock(), name);
        known.ok_or_else(|| error!(UnsupportedDatarep, "datarep is {name:?}, which has not been registered"))
    }

    pub fn register(&self, new: Registered) -> Result<()> {
        let mut registered = self.0.lock();
        ensure!(Self::among(&registered, &new.name).is_none(), DupDatarep, "datarep {:?} exists already", new.name);
        registered.push(Representation::Registered(Shared::new(new)));
        Ok(())
    }
}

impl Representation {
    pub fn name(&self) -> &str {
        match self {
            Self::Native => "native",
            Self::Internal => "internal",
            Self::External32 => "external32",
            Self::Registered(registered) => &registered.name,
        }
    }

    pub(super) fn converts(&self) -> bool {
        !matches!(self, Self::Native | Self::Internal)
    }

    /// The type as it lies in the file, where nothing is aligned.
    pub fn in_file(&self, datatype: &Datatype) -> Result<Datatype> {
        let bytes = |count| Datatype::from(Predefined::Byte).repeated(count);
        match self {
            Self::Native | Self::Internal => Ok(datatype.clone()),
            Self::External32 => datatype.with_basic_types(&mut |basic| bytes(basic.external_size())),
            Self::Registered(own) => datatype.with_basic_types(&mut |basic| bytes((own.size_in_file)(basic)?)),
        }
    }

    pub(super) fn encode(&self, data: &Buffer, in_file: &mut [u8]) -> Result<()> {
        match self {
            Self::External32 => _ = data.pack_external(in_file)?,
            Self::Registered(own) if let Some(write) = &own.write => _ = own.convert(write, data, in_file, false)?,
            _ => {
                let (name, needed, given) = (self.name(), data.bytes(), in_file.len());
                ensure!(
                    needed <= given,
                    Conversion,
                    "datarep {name:?} has no function to put {needed} bytes in {given}"
                );
                data.pack_into(0, in_file);
            }
        }
        Ok(())
    }

    /// Returns how many bytes of `data` were filled.
    pub(super) fn decode(&self, in_file: &mut [u8], data: &Buffer) -> Result<usize> {
        match self {
            Self::External32 => data.unpack_external(in_file),
            Self::Registered(own) if let Some(read) = &own.read => own.convert(read, data, in_file, true),
            _ => {
                data.fill_from(in_file);
                Ok(in_file.len().min(data.bytes()))
            }
        }
    }
}

impl Registered {
    /// Converts the basic elements that `in_file` can hold, and returns their size in memory.
    fn convert(&self, conversion: &Conversion, data: &Buffer, in_file: &mut [u8], reads: bool) -> Result<usize> {
        if data.is_on_device() {
            return data.with_host_copy(reads, |copy| self.convert(conversion, copy, in_file, reads));
        }
        // The program's function knows its own datatype, and no gaps of a Fortran array section.
        if let Some((count, item)) = data.datatype().section_items() {
            let scratch = Scratch::new(count, item)?;
            // SAFETY: it is filled first, and the conversion is done with it when it returns.
            let copy = unsafe { scratch.buffer() };
            copy.copy_from(data);
            return self.convert(conversion, copy, in_file, reads).inspect(|_| _ = reads.then(|| data.copy_from(copy)));
        }
        /// Keeps a call's count within C's `int`.
        const BATCH: usize = 1 << 30;
        let mut sizes = [None; Predefined::ALL.len()];
        // Each end is a number of elements and their bytes in the file.
        let (mut ends, mut elements, mut bytes, mut native) = (Vec::new(), 0, 0, 0);
        let walk = data.datatype().each_basic(data.count(), &mut |basic, mut left| {
            let size = match sizes[basic as usize].map_or_else(|| (self.size_in_file)(basic), Ok) {
                Ok(size) => *sizes[basic as usize].insert(size),
                Err(error) => return ControlFlow::Break(Err(error)),
            };
            while left > 0 {
                let count = left.min(BATCH - elements % BATCH).min((in_file.len() - bytes) / size.max(1));
                if count == 0 {
                    return ControlFlow::Break(Ok(()));
                }
                (elements, bytes, native) = (elements + count, bytes + count * size, native + count * basic.size());
                ends.extend((elements % BATCH == 0).then_some((elements, bytes)));
                left -= count;
            }
            ControlFlow::Continue(())
        });
        walk.break_value().transpose()?;
        ends.extend((elements % BATCH != 0).then_some((elements, bytes)));
        let mut start = (0, 0);
        for end in ends {
            conversion(data, end.0 - start.0, &mut in_file[start.1..end.1], start.0)?;
            start = end;
        }
        Ok(native)
    }
}
