//! Which collectives UCC gets, and how they are put to it. The choice rests on values that are equal on all ranks;
//! datatypes need not be, so data that is not contiguous goes through a packed copy.

use std::ffi::c_uint;

use tercet_sys::ucc::{ucc_coll_args_t as Arguments, ucc_coll_buffer_info_t as Data, *};

use super::context::Context;
use crate::coll::prelude::*;
use crate::datatype::{Format, Kind, Number, Scratch};
use crate::p2p::ContextId;

/// Longer data stays with Tercet, whose scratch memory is bounded.
const LONGEST: u64 = 1 << 28;

/// A buffer's data as one run of bytes.
struct Packed<'a> {
    buffer: &'a Buffer,
    copy: Option<Scratch>,
}

impl<'a> Packed<'a> {
    fn new(buffer: &'a Buffer, must_copy: bool) -> Result<Self> {
        let needs_copy = (must_copy || buffer.contiguous().is_none()) && (buffer.bytes() as u64) < LONGEST;
        let copy = needs_copy.then(|| Scratch::copy_of(buffer)).transpose()?;
        Ok(Self { buffer, copy })
    }

    fn run(&self) -> &Buffer {
        // SAFETY: the copy is filled, and is kept until the collective has ended.
        self.copy.as_ref().map_or(self.buffer, |copy| unsafe { copy.buffer() })
    }

    fn data(&self) -> Data {
        data(self.run(), self.buffer.bytes(), UCC_DT_UINT8)
    }

    fn unpack(self) {
        if self.copy.is_some() {
            self.buffer.copy_from(self.run());
        }
    }
}

fn data(run: &Buffer, count: usize, datatype: u32) -> Data {
    let buffer = run.contiguous().unwrap_or_default().cast();
    Data { buffer, count: count as u64, datatype: datatype.into(), mem_type: UCC_MEMORY_TYPE_HOST }
}

fn arguments(coll_type: c_uint, src: Data, dst: Data, in_place: bool) -> Arguments {
    let flags = if in_place { UCC_COLL_ARGS_FLAG_IN_PLACE.into() } else { 0 };
    let mut arguments = Arguments { mask: UCC_COLL_ARGS_FIELD_FLAGS.into(), coll_type, flags, ..Default::default() };
    (arguments.src.info, arguments.dst.info) = (src, dst);
    arguments
}

/// UCC's operation and datatype. Its logical operations need not give 0 or 1, so Tercet keeps those.
fn translate(op: &Reduction, vector: &Buffer) -> Option<(c_uint, u32)> {
    let of_width = |datatypes: [u32; 4], bytes: u8| datatypes.get(bytes.ilog2() as usize).copied();
    let datatype = match vector.datatype().on_host().predefined()?.kind() {
        Kind::Integer(Number::Signed(bytes)) => {
            of_width([UCC_DT_INT8, UCC_DT_INT16, UCC_DT_INT32, UCC_DT_INT64], bytes)?
        }
        Kind::Integer(Number::Unsigned(bytes)) => {
            of_width([UCC_DT_UINT8, UCC_DT_UINT16, UCC_DT_UINT32, UCC_DT_UINT64], bytes)?
        }
        Kind::Real(Format::Single) => UCC_DT_FLOAT32,
        Kind::Real(Format::Double) => UCC_DT_FLOAT64,
        _ => return None,
    };
    let op = match op.builtin_op()? {
        Builtin::Sum => UCC_OP_SUM,
        Builtin::Prod => UCC_OP_PROD,
        Builtin::Max => UCC_OP_MAX,
        Builtin::Min => UCC_OP_MIN,
        Builtin::Band => UCC_OP_BAND,
        Builtin::Bor => UCC_OP_BOR,
        Builtin::Bxor => UCC_OP_BXOR,
        _ => return None,
    };
    Some((op, datatype))
}

/// Every function returns whether UCC did the work.
pub struct Caller<'a> {
    pub context: &'a Context,
    pub sched: &'a Schedule<'a>,
    pub team: ContextId,
}

impl Caller<'_> {
    pub async fn run(&self, call: Call<'_>) -> Result<bool> {
        match call {
            Call::Barrier(_) => {
                self.call(arguments(UCC_COLL_TYPE_BARRIER, Data::default(), Data::default(), false)).await
            }
            Call::Broadcast(call) => self.broadcast(&call.data, call.root).await,
            Call::Allgather(call) => self.allgather(call).await,
            Call::Alltoall(call) => self.alltoall(call).await,
            Call::Reduce(call) => self.reduce(&call.op, &call.operands, Some(call.root)).await,
            Call::Allreduce(call) => self.allreduce(&call.op, &call.operands).await,
            _ => Ok(false),
        }
    }

    fn call(&self, arguments: Arguments) -> impl Future<Output = Result<bool>> + Send {
        // SAFETY: all arguments here describe buffers that outlast the request, by their own sizes, in the unions'
        // first fields.
        let request = unsafe {
            let is_short = arguments.src.info.count.max(arguments.dst.info.count) < LONGEST;
            if is_short { self.context.start(self.team, arguments) } else { Ok(None) }
        };
        async move {
            let Some(request) = request? else { return Ok(false) };
            self.context.finish(self.sched, request).await.map(|()| true)
        }
    }

    async fn broadcast(&self, buffer: &Buffer, root: Root) -> Result<bool> {
        let packed = Packed::new(buffer, false)?;
        let arguments = arguments(UCC_COLL_TYPE_BCAST, packed.data(), Data::default(), false);
        let done = self.call(Arguments { root: root.rank(self.sched.rank).into(), ..arguments }).await?;
        if root != Root::Here {
            packed.unpack();
        }
        Ok(done)
    }

    async fn allgather(&self, call: &Allgather) -> Result<bool> {
        let Blocks::Even { all, .. } = &call.receive else { return Ok(false) };
        if let Some(send) = &call.send {
            let own = call.receive.get(self.sched.rank);
            crate::ensure!(own.copy_from(send) == send.bytes(), Truncate, "this rank sends more than it receives");
        }
        let all = Packed::new(all, false)?;
        self.call(arguments(UCC_COLL_TYPE_ALLGATHER, all.data(), all.data(), true)).await.inspect(|_| all.unpack())
    }

    async fn alltoall(&self, call: &Alltoall) -> Result<bool> {
        let (Blocks::Even { all: send, .. }, Blocks::Even { all: receive, .. }) = (call.sent(), &call.receive) else {
            return Ok(false);
        };
        if send.bytes() != receive.bytes() {
            return Ok(false);
        }
        let (send, receive) = (Packed::new(send, call.send.is_none())?, Packed::new(receive, false)?);
        self.call(arguments(UCC_COLL_TYPE_ALLTOALL, send.data(), receive.data(), false))
            .await
            .inspect(|_| receive.unpack())
    }

    /// UCC may add in another order at each rank, so one rank's floating-point result is handed to all.
    async fn allreduce(&self, op: &Reduction, operands: &Operands) -> Result<bool> {
        if !matches!(translate(op, &operands.input), Some((_, UCC_DT_FLOAT32 | UCC_DT_FLOAT64))) {
            return self.reduce(op, operands, None).await;
        }
        let root = Root::of(0, self.sched.rank);
        let too_long = operands.output.bytes() as u64 >= LONGEST;
        Ok(!too_long && self.reduce(op, operands, Some(root)).await? && self.broadcast(&operands.output, root).await?)
    }

    async fn reduce(&self, op: &Reduction, operands: &Operands, root: Option<Root>) -> Result<bool> {
        let Some((op, datatype)) = translate(op, &operands.input) else { return Ok(false) };
        let [src, dst] = [&operands.input, &operands.output].map(|run| data(run, operands.input.count(), datatype));
        let in_place = operands.is_in_place() && !matches!(root, Some(Root::At(_)));
        let kind = if root.is_some() { UCC_COLL_TYPE_REDUCE } else { UCC_COLL_TYPE_ALLREDUCE };
        let root = root.map_or(0, |root| root.rank(self.sched.rank).into());
        self.call(Arguments { op, root, ..arguments(kind, src, dst, in_place) }).await
    }
}
