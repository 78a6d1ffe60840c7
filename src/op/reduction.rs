//! An operation bound to a datatype, applied to whole buffers.

use super::kernels::{Chosen, kernel};
use super::{Builtin, Kernel, on_device};
use crate::datatype::{Buffer, Datatype, Predefined, Scratch};
use crate::error;
use crate::error::Result;
use crate::sync::Shared;

type UserFunction = Box<dyn Fn(&Buffer, &Buffer) + Send + Sync>;

/// All the buffers of one call hold the same number of basic elements. For a user's operation they also have the
/// same datatype; for a predefined one their layouts may differ.
#[derive(Clone)]
pub struct Reduction(How);

/// Two words, so that it travels in registers.
#[derive(Clone)]
enum How {
    Kernel(&'static Chosen),
    /// A predefined operation on a type without data.
    Nothing,
    User(Shared<User>),
}

struct User {
    function: UserFunction,
    commutes: bool,
}

impl Reduction {
    /// The datatype may be derived, if all its data is of one predefined type.
    #[inline(always)]
    pub fn builtin(op: Builtin, datatype: &Datatype) -> Result<Self> {
        match datatype.basic().and_then(|basic| Self::of_elements(op, basic)) {
            Some(reduction) => Ok(reduction),
            None => Self::without_kernel(op, datatype),
        }
    }

    #[inline(always)]
    pub fn of_elements(op: Builtin, basic: Predefined) -> Option<Self> {
        Some(Self(How::Kernel(Chosen::of(op, basic)?)))
    }

    #[cold]
    fn without_kernel(op: Builtin, datatype: &Datatype) -> Result<Self> {
        if datatype.size() == 0 && datatype.predefined().is_none() {
            return Ok(Self(How::Nothing));
        }
        let what = datatype.predefined().or(datatype.basic()).map_or("a datatype of mixed types", Predefined::name);
        Err(error!(Op, "op is {}, which does not apply to {what}", op.name()))
    }

    /// `function(input, inout)` does `inout = input op inout`.
    pub fn user(function: impl Fn(&Buffer, &Buffer) + Send + Sync + 'static, commutes: bool) -> Self {
        Self(How::User(Shared::new(User { function: Box::new(function), commutes })))
    }

    /// `None` for a user's operation, and where there is nothing to combine.
    pub fn builtin_op(&self) -> Option<Builtin> {
        match &self.0 {
            How::Kernel(chosen) => Some(chosen.op),
            How::Nothing | How::User(_) => None,
        }
    }

    #[inline]
    pub fn commutes(&self) -> bool {
        match &self.0 {
            How::Kernel(chosen) => chosen.op.commutes(),
            How::Nothing => true,
            How::User(user) => user.commutes,
        }
    }

    #[inline]
    pub fn is_builtin(&self) -> bool {
        !matches!(self.0, How::User(_))
    }

    /// The kernel for the packed form, and the size of the elements that it counts.
    #[inline]
    pub fn packed_kernel(&self) -> Option<(Kernel, usize)> {
        match self.0 {
            How::Kernel(&Chosen { basic, packed, .. }) => Some((packed, basic.size())),
            _ => None,
        }
    }

    /// `inout = input op inout`
    #[inline]
    pub fn apply(&self, input: &Buffer, inout: &Buffer) {
        self.combine(input, inout, inout);
    }

    /// `out = left op right`, where `out` may be either of the two.
    #[inline]
    pub fn combine(&self, left: &Buffer, right: &Buffer, out: &Buffer) {
        assert!(left.bytes().min(right.bytes()) >= out.bytes(), "an operand is shorter than the result");
        if let How::Kernel(&Chosen { basic, packed, .. }) = self.0
            && let (Some(a), Some(b), Some(to)) = (left.contiguous(), right.contiguous(), out.contiguous())
        {
            let count =
                if out.datatype().predefined() == Some(basic) { out.count() } else { out.bytes() / basic.size() };
            // SAFETY: each buffer is a run of `count` packed elements.
            return unsafe { packed(a, b, to, count) };
        }
        self.combine_in_general(left, right, out);
    }

    /// What the device has no kernel for is done on copies on the host, so a user's function gets host memory.
    #[cold]
    fn combine_on_device(&self, left: &Buffer, right: &Buffer, out: &Buffer) {
        if matches!(self.0, How::Kernel(chosen) if on_device::combine(chosen.op, chosen.basic, [left, right, out])) {
            return;
        }
        let combine = |left: &Buffer, right: &Buffer| {
            out.with_host_copy(true, |out| {
                self.combine(left, right, out);
                Ok(())
            })
        };
        left.with_host_copy(false, |left| right.with_host_copy(false, |right| combine(left, right)))
            .expect("memory for the operands of a reduction");
    }

    fn combine_in_general(&self, left: &Buffer, right: &Buffer, out: &Buffer) {
        match &self.0 {
            _ if [left, right, out].into_iter().any(Buffer::is_on_device) => self.combine_on_device(left, right, out),
            &How::Kernel(&Chosen { op, basic, packed, .. }) => {
                let arrays = [left, right, out].iter().all(|buffer| buffer.datatype().predefined() == Some(basic));
                match kernel(op, basic).filter(|_| arrays) {
                    // SAFETY: each buffer is an array of the kernel's type.
                    Some(padded) => unsafe { padded(left.address(), right.address(), out.address(), out.count()) },
                    None => through_packed_blocks(left, right, out, basic.size(), packed),
                }
            }
            How::Nothing => {}
            How::User(user) => combine_by_user(&user.function, left, right, out),
        }
    }
}

fn through_packed_blocks(left: &Buffer, right: &Buffer, out: &Buffer, size: usize, kernel: Kernel) {
    const BLOCK: usize = 4096;
    let (mut input, mut inout) = ([0; BLOCK], [0; BLOCK]);
    let step = BLOCK / size * size;
    for offset in (0..out.bytes()).step_by(step) {
        let bytes = step.min(out.bytes() - offset);
        left.pack_into(offset, &mut input[..bytes]);
        right.pack_into(offset, &mut inout[..bytes]);
        let result = inout.as_mut_ptr();
        // SAFETY: both blocks hold that many packed elements.
        unsafe { kernel(input.as_ptr(), result, result, bytes / size) };
        out.unpack_from(offset, &inout[..bytes]);
    }
}

fn combine_by_user(function: &UserFunction, left: &Buffer, right: &Buffer, out: &Buffer) {
    if out.count() == 0 {
        return;
    }
    if out.address() == right.address() {
        function(left, out);
    } else if out.address() != left.address() {
        out.copy_from(right);
        function(left, out);
    } else {
        // The function overwrites its right operand, so that goes through a copy, a small piece at a time.
        // Swapping is no way out: ranks would disagree where an operation that commutes breaks ties by position.
        const PIECE_BYTES: usize = 32 * 1024;
        let step = (PIECE_BYTES / out.datatype().extent().unsigned_abs().max(1)).clamp(1, out.count());
        let scratch = Scratch::new(step, out.datatype()).expect("memory for one piece of a reduction");
        for first in (0..out.count()).step_by(step) {
            let count = step.min(out.count() - first);
            // SAFETY: the piece is filled first, and the function is done with it when it returns.
            let (piece, result) = (unsafe { scratch.buffer() }.elements(0, count), out.elements(first, count));
            piece.copy_from(&right.elements(first, count));
            function(&result, &piece);
            result.copy_from(&piece);
        }
    }
}
