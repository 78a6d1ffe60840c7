//! Before a collective, each rank holds its call against that of the rank before it. A ring of agreements is
//! agreement among all. Between two groups, only the functions are compared, within each group.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::exchange::{self, Awaited};
use super::findings::{self, here};
use super::operands::Described;
use super::signature::Signature;
use crate::coll::{Root, Round, Team, plain};
use crate::error::Result;
use crate::op::Builtin;
use crate::progress::until;
use crate::tool::state;

#[derive(Default, Serialize, Deserialize)]
pub struct Intent {
    pub rank: u64,
    /// Without the ending of a large-count twin.
    pub function: String,
    pub root: String,
    pub op: String,
    pub is_in_place: bool,
    pub data: Signature,
    pub place: String,
}

/// What this rank sends to each rank, and expects from each.
struct Pairs {
    round: Round,
    sent: Vec<Option<Signature>>,
    expected: Vec<Option<Signature>>,
}

impl Intent {
    fn of(team: &Team, collective: &impl Described) -> Self {
        let function = state::current_call().as_str().trim_end_matches("_c").into();
        let mut intent = Self { rank: team.rank().into(), function, place: here(), ..Self::default() };
        if !team.is_inter() {
            let root = collective.root().map(|root| if let Root::At(rank) = root { rank } else { team.rank() });
            let op = collective.op().map(|op| op.builtin_op().map_or("its own operation", Builtin::name));
            intent.root = root.map_or("".into(), |rank| format!(" with root {rank}"));
            intent.op = op.unwrap_or_default().into();
            intent.is_in_place = collective.is_in_place();
            intent.data = collective.common().map(Signature::of).unwrap_or_default();
        }
        intent
    }

    fn hold_against(&self, other: &Self, comm: &str) {
        let [first, second] = if self.rank < other.rank { [self, other] } else { [other, self] };
        let sides = |says: &dyn Fn(&Self) -> String| {
            [first, second].map(|side| format!("rank {} {} at {}", side.rank, says(side), side.place)).join(", but ")
        };
        if (&self.function, &self.root) != (&other.function, &other.root) {
            let calls = sides(&|side| format!("calls {}{}", side.function, side.root));
            findings::end_job(&format!("collectives disagree on {comm}: {calls}"));
        }
        let differ = |what: &str, says: &dyn Fn(&Self) -> String| {
            let finding = format!("the ranks give {} different {what}", self.function);
            findings::note_at(finding, &first.place, || format!("on {comm}, {}", sides(says)));
        };
        if self.op != other.op {
            differ("operations", &|side| format!("gives {}", side.op));
        }
        if self.is_in_place != other.is_in_place {
            differ("kinds of send buffer", &|side| {
                format!("gives {}", if side.is_in_place { "MPI_IN_PLACE" } else { "one" })
            });
        }
        if !self.data.matches(other.data) {
            differ("sizes or types", &|side| format!("gives {}", side.data));
        }
    }
}

impl Pairs {
    fn of<C: Described>(team: &Team, collective: &C) -> Option<Self> {
        let signatures =
            |other| collective.pair(team.rank(), other).map(|data| data.as_ref().map(Signature::of)).into();
        let (sent, expected) = (C::PAIRWISE && !team.is_inter()).then(|| (0..team.size()).map(signatures).unzip())?;
        Some(Self { round: team.begin(), sent, expected })
    }

    async fn compare(self, own: &Intent, comm: &str) -> Result<()> {
        // An absent signature travels as one of an impossible size.
        let absent = Signature { bytes: u64::MAX, ..Signature::default() };
        let offered =
            plain::alltoall(self.round, self.sent.iter().map(|sent| sent.unwrap_or(absent)).collect()).await?;
        for (from, (sent, expected)) in offered.into_iter().zip(self.expected).enumerate() {
            if let Some(expected) = expected.filter(|&expected| sent != absent && !sent.matches(expected)) {
                let finding = format!("{} expects other sizes or types than it is sent", own.function);
                let example =
                    || format!("on {comm}, rank {from} sends {sent}, but rank {} expects {expected}", own.rank);
                findings::note_at(finding, &own.place, example);
            }
        }
        Ok(())
    }
}

/// Another job may not be checking, and would not answer.
pub fn is_within_job(team: &Team) -> bool {
    let mut members = [team, team.local()].into_iter().flat_map(|team| team.channel().addressed().iter());
    members.all(|peer| peer.0 < team.endpoint().world().size())
}

/// Takes the call's place in the order now; the future does the waiting.
pub fn agree<C: Described>(
    team: &Team, object: &dyn Display, collective: &C,
) -> Result<impl Future<Output = Result<()>> + Send + use<C>> {
    let mut pending = None;
    if is_within_job(team) {
        let (channel, own, size) = (team.local().channel(), Intent::of(team, collective), team.size());
        exchange::send(channel, (team.rank() + 1) % size, &own)?;
        let awaited = Awaited::post(channel, Some((team.rank() + size - 1) % size))?;
        pending = Some((own, awaited, Pairs::of(team, collective), object.to_string()));
    }
    Ok(async move {
        let Some((own, awaited, pairs, comm)) = pending else { return Ok(()) };
        until(|| awaited.transfer.outcome()).await.into_result()?;
        awaited.value().inspect(|previous| own.hold_against(previous, &comm));
        let Some(pairs) = pairs else { return Ok(()) };
        pairs.compare(&own, &comm).await
    })
}
