//! The ranks' records put together, and the table for the terminal.

use super::record::{Record, Tally, place_of};

const ROWS_ON_THE_TERMINAL: usize = 15;
pub const COLUMNS: [&str; 7] = ["function", "calls", "bytes", "mean time", "least", "most", "most on rank"];

pub struct Summary<'a> {
    pub command: String,
    pub ranks: u32,
    pub records: &'a [Record],
    /// The longest record's. Records end together, so a shorter one began later.
    pub length: u64,
}

pub fn seconds(nanoseconds: f64) -> String {
    match nanoseconds {
        ..1e6 => format!("{:.1} us", nanoseconds / 1e3),
        ..1e9 => format!("{:.1} ms", nanoseconds / 1e6),
        _ => format!("{:.2} s", nanoseconds / 1e9),
    }
}

pub fn size(bytes: u64) -> String {
    let step = bytes.checked_ilog(1024).unwrap_or(0);
    let number = format!("{:.1}", bytes as f64 / 1024f64.powi(step as i32));
    format!("{} {}", number.trim_end_matches(".0"), ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][step as usize])
}

/// A quantity over the ranks.
struct Spread {
    mean: f64,
    least: f64,
    most: f64,
    rank_of_most: usize,
}

impl<'a> Summary<'a> {
    pub fn new(command: String, ranks: u32, records: &'a [Record]) -> Self {
        Self { command, ranks, records, length: records.iter().map(|record| record.length).max().unwrap_or(0).max(1) }
    }

    fn spread(&self, of: impl Fn(&Record) -> u64) -> Spread {
        let values: Vec<u64> = self.records.iter().map(of).collect();
        let (rank_of_most, &most) = values.iter().enumerate().max_by_key(|(_, value)| **value).unwrap_or((0, &0));
        let (total, least) = (values.iter().sum::<u64>() as f64, values.iter().min().copied().unwrap_or(0));
        Spread { mean: total / values.len() as f64, least: least as f64, most: most as f64, rank_of_most }
    }

    /// The sums over all ranks, with the most time, or else the most bytes, first.
    pub fn totals(&self, of: impl Fn(&Record) -> &[Tally]) -> Vec<Tally> {
        let mut totals = Vec::new();
        for tally in self.records.iter().flat_map(of) {
            let place = place_of(&mut totals, &tally.name);
            totals[place].add(tally.calls, tally.time, tally.bytes);
        }
        totals.sort_by_key(|tally| std::cmp::Reverse((tally.time, tally.bytes)));
        totals
    }

    /// The job in two sentences.
    pub fn verdict(&self) -> [String; 2] {
        let in_mpi = |record: &Record| record.functions.iter().map(|tally| tally.time).sum::<u64>();
        let (inside, outside) =
            (self.spread(in_mpi), self.spread(|record| record.length.saturating_sub(in_mpi(record))));
        let who = match (self.records.len(), self.ranks) {
            (_, 1) => "1 rank".into(),
            (1, ranks) => format!("Rank 0 of {ranks} (only MPI_Finalize collects the others)"),
            (_, ranks) => format!("{ranks} ranks"),
        };
        let share = 100.0 * inside.mean / self.length as f64;
        [
            format!("{who} ran for {}, {share:.0}% of it in MPI.", seconds(self.length as f64)),
            format!(
                "Imbalance {:.2}: rank {} spent {} outside MPI, the mean rank {}, the idlest {}.",
                outside.most / outside.mean.max(1.0),
                outside.rank_of_most,
                seconds(outside.most),
                seconds(outside.mean),
                seconds(outside.least),
            ),
        ]
    }

    /// The cells under [`COLUMNS`]. Calls and bytes are the job's, times a rank's.
    pub fn rows(&self) -> Vec<[String; 7]> {
        let row = |total: Tally| {
            let own =
                |record: &Record| record.functions.iter().find(|own| own.name == total.name).map_or(0, |own| own.time);
            let time = self.spread(own);
            let [mean, least, most] = [time.mean, time.least, time.most].map(seconds);
            [total.name, total.calls.to_string(), size(total.bytes), mean, least, most, time.rank_of_most.to_string()]
        };
        self.totals(|record| &record.functions).into_iter().map(row).collect()
    }

    pub fn table(&self) -> String {
        let mut text: String = self.verdict().iter().map(|sentence| format!("tercet: profile: {sentence}\n")).collect();
        let rows = self.rows();
        for [name, calls, bytes, mean, least, most, rank] in
            [COLUMNS.map(String::from)].iter().chain(rows.iter().take(ROWS_ON_THE_TERMINAL))
        {
            text += &format!("  {name:26}{calls:>10}{bytes:>11}{mean:>11}{least:>10}{most:>10}{rank:>14}\n");
        }
        if rows.len() > ROWS_ON_THE_TERMINAL {
            text += &format!("  and {} more on the page\n", rows.len() - ROWS_ON_THE_TERMINAL);
        }
        text
    }
}
