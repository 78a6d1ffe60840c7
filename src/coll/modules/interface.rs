use crate::coll::prelude::*;

/// Something that takes collectives over from the flat algorithms. A team has one of each kind.
pub trait CollModule: Sync {
    /// For `tercet info`: its name, and what it takes.
    const ABOUT: (&str, &str);

    /// The answer rests on values that are equal on all ranks. The call's length is one only if `sched` is verified.
    fn takes(&self, sched: &Schedule, call: Call) -> bool;

    /// Plays this rank's part, or gives `false` at all ranks: the module has found that it cannot, and changed nothing.
    fn run(&self, sched: &Schedule, call: Call) -> impl Future<Output = Result<bool>> + Send;
}
