//! The profile as one HTML file, with no script and nothing to fetch.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::record::{MOST_LANES, Record, lane_of};
use super::summary::{COLUMNS, Summary, seconds, size};
use super::timeline::KINDS;

/// Space for an axis's labels, in a chart's own units.
const MARGIN: f64 = 76.0;

/// A row of a chart: one rank, or some neighbours.
struct Lane<'a> {
    label: String,
    records: &'a [Record],
}

fn label(x: f64, y: f64, anchor: &str, words: &str) -> Markup {
    html! { text x=(x as f32) y=(y as f32) text-anchor=(anchor) dominant-baseline="middle" { (words) } }
}

/// It marks an amount with the given strength, or else is the ground.
fn rectangle(place: [f64; 4], strength: Option<f64>, tip: &str) -> Markup {
    let ([x, y, width, height], class) = (place.map(|it| it as f32), strength.map_or("ground", |_| "mark"));
    html! { rect.(class) x=(x) y=(y) width=(width) height=(height) opacity=[strength] { title { (tip) } } }
}

fn chart(id: &str, width: f64, height: f64, shapes: Markup) -> Markup {
    html! { svg id=(id) role="img" aria-label=(id) viewBox={ "0 0 " (width) " " (height) } { (shapes) } }
}

fn section(title: &str, note: impl maud::Render, body: Markup) -> Markup {
    html! { section { h2 { (title) } p.note { (note) } (body) } }
}

fn table<const N: usize>(id: &str, columns: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Markup {
    html! { .wide { table id=(id) {
        tr { @for column in columns { th { (column) } } }
        @for cells in rows { tr { @for cell in cells { td { (cell) } } } }
    } } }
}

/// The label of each lane of the job, with the records that there are for it.
fn lanes<'a>(summary: &Summary<'a>) -> Vec<Lane<'a>> {
    let ranks: Vec<u32> = (0..summary.ranks).collect();
    let lane = |members: &[u32]| {
        let (first, last) = (members[0] as usize, members[members.len() - 1] as usize);
        let label = if first == last { first.to_string() } else { format!("{first}-{last}") };
        Lane { label, records: summary.records.get(first..=last).unwrap_or_default() }
    };
    ranks.chunk_by(|&a, &b| lane_of(a, summary.ranks) == lane_of(b, summary.ranks)).map(lane).collect()
}

const STEPS: usize = 220;
const STEP_WIDTH: f64 = 4.0;

/// For each kind of call, the path of its bars in a lane that stands on `base` and is `full` high.
fn stacked_bars(summary: &Summary, lane: &Lane, base: f64, full: f64) -> [String; KINDS.len()] {
    let (step_time, mut filled) = (summary.length as f64 / STEPS as f64, [0.0; STEPS]);
    std::array::from_fn(|kind| {
        let mut path = String::new();
        for (step, filled) in filled.iter_mut().enumerate() {
            let spent = lane.records.iter().map(|record| {
                let start = step as f64 * step_time - (summary.length - record.length) as f64;
                record.timeline.spent_in(kind, start..start + step_time)
            });
            // Several threads can be in MPI for longer than the step lasts.
            let bar = (full * spent.sum::<f64>() / step_time / lane.records.len().max(1) as f64).min(full - *filled);
            if bar >= 0.05 {
                *filled += bar;
                let (x, y) = (MARGIN + step as f64 * STEP_WIDTH, base - *filled);
                path += &format!("M{x} {y:.1}h{STEP_WIDTH}v{bar:.1}h-{STEP_WIDTH}z");
            }
        }
        path
    })
}

fn timeline(summary: &Summary, lanes: &[Lane]) -> Markup {
    let (width, height) = (STEPS as f64 * STEP_WIDTH, if lanes.len() > 8 { 16.0 } else { 34.0 });
    let (full, bottom) = (height - 3.0, lanes.len() as f64 * height);
    let shapes = html! {
        @for (row, lane) in lanes.iter().enumerate() {
            @let (top, host) = (row as f64 * height, lane.records.first().map_or("", |record| &record.host));
            (label(MARGIN - 8.0, top + full / 2.0, "end", &lane.label))
            (rectangle([MARGIN, top, width, full], None, &format!("rank {} on {host}", lane.label)))
            @for (kind, bars) in stacked_bars(summary, lane, top + full, full).iter().enumerate() {
                @if !bars.is_empty() { path.mark.{ "kind" (kind) } d=(bars) { title { (KINDS[kind]) } } }
            }
        }
        (label(MARGIN, bottom + 10.0, "start", "0"))
        @for (share, anchor) in [(0.25, "middle"), (0.5, "middle"), (0.75, "middle"), (1.0, "end")] {
            (label(MARGIN + share * width, bottom + 10.0, anchor, &seconds(share * summary.length as f64)))
        }
    };
    let keys = html! {
        @for (kind, name) in KINDS.iter().enumerate() { span.key.{ "kind" (kind) } { (name) } " " }
        span.key.outside { "outside MPI" }
    };
    section("Each rank over time", keys, chart("timeline", MARGIN + width, bottom + 20.0, shapes))
}

fn matrix(lanes: &[Lane]) -> Markup {
    const SIDE: f64 = 340.0;
    const TOP: f64 = 20.0;
    let sent = |from: &Lane, to: usize| from.records.iter().map(|record| record.sent[to]).sum::<u64>();
    let most = lanes.iter().flat_map(|from| (0..lanes.len()).map(|to| sent(from, to))).max().unwrap_or(0);
    let cell = SIDE / lanes.len() as f64;
    let shapes = html! { @for (row, from) in lanes.iter().enumerate() {
        @let along = row as f64 * cell;
        @if row % lanes.len().div_ceil(if lanes.len() < MOST_LANES as usize { 12 } else { 4 }) == 0 {
            (label(MARGIN - 8.0, TOP + along + cell / 2.0, "end", &from.label))
            (label(MARGIN + along + cell / 2.0, TOP / 2.0, "middle", &from.label))
        }
        @for (column, to) in lanes.iter().enumerate() {
            @let bytes = sent(from, column);
            @let strength = (bytes > 0).then(|| 0.25 + 0.75 * bytes as f64 / most as f64);
            @let tip = format!("{} to {}: {}", from.label, to.label, size(bytes));
            (rectangle([MARGIN + column as f64 * cell, TOP + along, cell - 1.0, cell - 1.0], strength, &tip))
        }
    } };
    let note = "Bytes of messages and one-sided operations, from the row's rank to the column's, without collectives.";
    let note = format!("{note} The strongest colour is {}.", size(most));
    section("Who talks to whom", note, chart("matrix", MARGIN + SIDE, TOP + SIDE, shapes))
}

fn sizes(summary: &Summary) -> Markup {
    const ROW: f64 = 20.0;
    const LONGEST: f64 = 260.0;
    let count = |bits: u32| summary.records.iter().map(|record| record.sizes[bits as usize]).sum::<u64>();
    let used: Vec<u32> = (0..=u64::BITS).filter(|&bits| count(bits) > 0).collect();
    let most = used.iter().map(|&bits| count(bits)).max().unwrap_or(1);
    let shapes = html! { @for (row, &bits) in used.iter().enumerate() {
        @let (top, length) = (row as f64 * ROW, (LONGEST * count(bits) as f64 / most as f64).max(1.0));
        @let least = size(bits.checked_sub(1).map_or(0, |power| 1 << power));
        (label(MARGIN - 8.0, top + ROW / 2.0, "end", &least))
        (rectangle([MARGIN, top + 2.0, length, ROW - 4.0], Some(1.0), &format!("{} from {least}", count(bits))))
        (label(MARGIN + length + 6.0, top + ROW / 2.0, "start", &count(bits).to_string()))
    } };
    let body = if used.is_empty() { html!("None.") } else { chart("sizes", 416.0, used.len() as f64 * ROW, shapes) };
    section("Message sizes", "How many of these had at least this size, and less than twice it.", body)
}

pub fn render(summary: &Summary) -> String {
    let (lanes, functions) = (lanes(summary), table("functions", COLUMNS, summary.rows()));
    let communicators = summary.totals(|record| &record.communicators).into_iter().take(MOST_LANES as usize);
    let communicators = communicators.map(|tally| [tally.name, tally.calls.to_string(), size(tally.bytes)]);
    let communicators = table("communicators", ["name", "calls", "bytes"], communicators);
    let page = html! { (DOCTYPE) html lang="en" {
        meta charset="utf-8";
        meta name="viewport" content="width=device-width";
        meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
        title { "MPI profile: " (summary.command) }
        style { (PreEscaped(include_str!("page.css"))) }
        h1 { "MPI profile" }
        p { code { (summary.command) } }
        p { (summary.verdict().join(" ")) }
        (timeline(summary, &lanes))
        .pair { (matrix(&lanes)) (sizes(summary)) }
        (section("Functions", "Calls and bytes are the job's; times are a rank's.", functions))
        (section("Communicators", "Sends and collectives, by name.", communicators))
    } };
    page.into_string()
}
