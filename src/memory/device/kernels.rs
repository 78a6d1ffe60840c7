//! The kernels, as PTX, which the driver compiles for the GPU at hand.

use std::ffi::{CStr, CString};

pub(super) const THREADS: usize = 256;
/// Its parameter is a table of `moves::Move`, and a block's second index names its entry.
pub(super) const MOVE_ROWS: &CStr = c"move_rows";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arithmetic {
    Sum,
    Prod,
    Min,
    Max,
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    S32,
    U32,
    F32,
    S64,
    U64,
    F64,
}

impl Element {
    pub fn size(self) -> usize {
        if matches!(self, Self::S32 | Self::U32 | Self::F32) { 4 } else { 8 }
    }
}

/// Its parameters are the left and the right operand, the result, and their length in bytes.
pub(super) fn combiner(arithmetic: Arithmetic, element: Element) -> CString {
    CString::new(format!("combine_{arithmetic:?}_{element:?}")).expect("a name is text")
}

/// Sets `%at` to the thread's place in the grid's first dimension, and `%step` to that dimension's size.
const PLACE: &str = "\
    .reg .pred %p;
    .reg .b32 %block, %threads, %thread, %blocks;
    .reg .b64 %at, %step, %end, %x;
    mov.u32 %block, %ctaid.x;
    mov.u32 %threads, %ntid.x;
    mov.u32 %thread, %tid.x;
    mov.u32 %blocks, %nctaid.x;
    cvt.u64.u32 %at, %thread;
    mad.wide.u32 %at, %block, %threads, %at;
    mul.wide.u32 %step, %blocks, %threads;";

/// Moves words of the widest size that all addresses and lengths allow.
fn move_rows() -> String {
    let fields = ["to", "from", "to_stride", "from_stride", "width"].into_iter().enumerate();
    let loads = fields.map(|(place, field)| {
        format!("ld.u64 %{field}, [%entry+{}];\n    or.b64 %bits, %bits, %{field};\n    ", 8 * place)
    });
    let loops = [8, 4, 1].map(|unit| {
        let (mask, bits) = (unit - 1, 8 * unit);
        format!(
            "and.b64 %x, %bits, {mask};
    setp.ne.u64 %p, %x, 0;
    @%p bra narrower_than_{unit};
    mul.lo.u64 %at, %at, {unit};
    mul.lo.u64 %step, %step, {unit};
next_{unit}:
    setp.ge.u64 %p, %at, %end;
    @%p ret;
    div.u64 %row, %at, %width;
    mul.lo.u64 %column, %row, %width;
    sub.u64 %column, %at, %column;
    mad.lo.u64 %x, %row, %from_stride, %from;
    add.u64 %x, %x, %column;
    ld.u{bits} %value, [%x];
    mad.lo.u64 %x, %row, %to_stride, %to;
    add.u64 %x, %x, %column;
    st.u{bits} [%x], %value;
    add.u64 %at, %at, %step;
    bra next_{unit};
narrower_than_{unit}:
    "
        )
    });
    format!(
        ".visible .entry {}(.param .u64 table)
{{
    .reg .b64 %entry, %to, %from, %to_stride, %from_stride, %width, %bits, %row, %column, %value;
    {PLACE}
    ld.param.u64 %entry, [table];
    mov.u32 %block, %ctaid.y;
    mad.wide.u32 %entry, %block, 48, %entry;
    ld.u64 %end, [%entry+40];
    mov.u64 %bits, 0;
    {}mul.lo.u64 %end, %end, %width;
    {}ret;
}}
",
        MOVE_ROWS.to_string_lossy(),
        loads.collect::<String>(),
        loops.concat()
    )
}

/// Gives the bits that the host's kernel gives, so that ranks agree wherever their buffers are.
fn combine(arithmetic: Arithmetic, element: Element) -> Option<String> {
    let (kind, bytes) = (format!("{element:?}").to_lowercase(), element.size());
    let (is_real, bits) = (matches!(element, Element::F32 | Element::F64), 8 * bytes);
    let plain = |operation: String| format!("{operation} %a, %a, %b;");
    let choice = |test| format!("setp.{test}.{kind} %p, %a, %b;\n    selp.{kind} %a, %a, %b, %p;");
    let operation = match (arithmetic, is_real) {
        (Arithmetic::Sum, true) => plain(format!("add.rn.{kind}")),
        (Arithmetic::Prod, true) => plain(format!("mul.rn.{kind}")),
        (Arithmetic::Sum, false) => plain(format!("add.{kind}")),
        (Arithmetic::Prod, false) => plain(format!("mul.lo.{kind}")),
        (Arithmetic::Min, _) => choice("lt"),
        (Arithmetic::Max, _) => choice("gt"),
        (_, true) => return None,
        (_, false) => plain(format!("{arithmetic:?}.b{bits}").to_lowercase()),
    };
    Some(format!(
        ".visible .entry {}(.param .u64 left, .param .u64 right, .param .u64 out, .param .u64 bytes)
{{
    .reg .b64 %left, %right, %out;
    .reg .{kind} %a, %b;
    {PLACE}
    ld.param.u64 %left, [left];
    ld.param.u64 %right, [right];
    ld.param.u64 %out, [out];
    ld.param.u64 %end, [bytes];
    mul.lo.u64 %at, %at, {bytes};
    mul.lo.u64 %step, %step, {bytes};
next:
    setp.ge.u64 %p, %at, %end;
    @%p ret;
    add.u64 %x, %left, %at;
    ld.{kind} %a, [%x];
    add.u64 %x, %right, %at;
    ld.{kind} %b, [%x];
    {operation}
    add.u64 %x, %out, %at;
    st.{kind} [%x], %a;
    add.u64 %at, %at, %step;
    bra next;
}}
",
        combiner(arithmetic, element).to_string_lossy()
    ))
}

pub(super) fn ptx() -> String {
    use {Arithmetic::*, Element::*};
    let each = |arithmetic| [S32, U32, F32, S64, U64, F64].map(|element| combine(arithmetic, element));
    let combiners: String = [Sum, Prod, Min, Max, And, Or, Xor].into_iter().flat_map(each).flatten().collect();
    format!(".version 6.0\n.target sm_50\n.address_size 64\n{}{combiners}", move_rows())
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    #[test]
    fn the_kernels_assemble() {
        for target in ["sm_75", "sm_90"] {
            let arguments = ["--warning-as-error", "--gpu-name", target, "--output-file", "/dev/null", "-"];
            let Ok(mut ptxas) = Command::new("ptxas").args(arguments).stdin(Stdio::piped()).spawn() else {
                return eprintln!("skipped: no ptxas on the PATH (pip install nvidia-cuda-nvcc-cu12 has one)");
            };
            ptxas.stdin.take().unwrap().write_all(super::ptx().as_bytes()).unwrap();
            assert!(ptxas.wait().unwrap().success());
        }
    }
}
