//! The profile as one HTML file, with no script and nothing to fetch.

use super::record::{MOST_LANES, Record, lane_of};
use super::summary::{COLUMNS, Summary, seconds, size};
use super::timeline::KINDS;

/// Room for an axis's labels, in a picture's own units.
const MARGIN: f64 = 76.0;

/// A row of a picture: one rank, or some neighbours.
struct Lane<'a> {
    label: String,
    records: &'a [Record],
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn label(x: f64, y: f64, anchor: &str, text: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" dominant-baseline="middle">{text}</text>"#)
}

fn rectangle([x, y, width, height]: [f64; 4], attributes: &str, tip: &str) -> String {
    let place = format!(r#"x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}""#);
    format!("<rect {place} {attributes}><title>{}</title></rect>", escaped(tip))
}

fn picture(id: &str, width: f64, height: f64, shapes: &str) -> String {
    format!(r#"<svg id="{id}" role="img" aria-label="{id}" viewBox="0 0 {width} {height}">{shapes}</svg>"#)
}

fn section(title: &str, note: &str, body: &str) -> String {
    format!("<section><h2>{title}</h2><p class=\"note\">{note}</p>\n{body}</section>\n")
}

fn table<const N: usize>(id: &str, columns: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let row = |tag: &str, cells: [String; N]| {
        format!("<tr>{}</tr>\n", cells.map(|cell| format!("<{tag}>{}</{tag}>", escaped(&cell))).concat())
    };
    let body: String = rows.into_iter().map(|cells| row("td", cells)).collect();
    format!("<div class=\"wide\"><table id=\"{id}\">{}{body}</table></div>", row("th", columns.map(String::from)))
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

fn timeline(summary: &Summary, lanes: &[Lane]) -> String {
    const STEPS: usize = 220;
    const STEP_WIDTH: f64 = 4.0;
    let (width, height) = (STEPS as f64 * STEP_WIDTH, if lanes.len() > 8 { 16.0 } else { 34.0 });
    let (step_time, mut shapes) = (summary.length as f64 / STEPS as f64, String::new());
    for (lane, row) in lanes.iter().zip(0..) {
        let (top, full) = (f64::from(row) * height, height - 3.0);
        let host = lane.records.first().map_or("", |record| &record.host);
        shapes += &label(MARGIN - 8.0, top + full / 2.0, "end", &lane.label);
        shapes +=
            &rectangle([MARGIN, top, width, full], r#"class="ground""#, &format!("rank {} on {host}", lane.label));
        let mut filled = [0.0; STEPS];
        for (kind, name) in KINDS.iter().enumerate() {
            let mut path = String::new();
            for (step, filled) in filled.iter_mut().enumerate() {
                let spent = lane.records.iter().map(|record| {
                    let start = step as f64 * step_time - (summary.length - record.length) as f64;
                    record.timeline.spent_in(kind, start..start + step_time)
                });
                // Several threads can be in MPI for longer than the step lasts.
                let bar =
                    (full * spent.sum::<f64>() / step_time / lane.records.len().max(1) as f64).min(full - *filled);
                if bar >= 0.05 {
                    *filled += bar;
                    let (x, y) = (MARGIN + step as f64 * STEP_WIDTH, top + full - *filled);
                    path += &format!("M{x} {y:.1}h{STEP_WIDTH}v{bar:.1}h-{STEP_WIDTH}z");
                }
            }
            if !path.is_empty() {
                shapes += &format!(r#"<path class="mark kind{kind}" d="{path}"><title>{name}</title></path>"#);
            }
        }
    }
    let bottom = lanes.len() as f64 * height;
    shapes += &label(MARGIN, bottom + 10.0, "start", "0");
    for (share, anchor) in [(0.25, "middle"), (0.5, "middle"), (0.75, "middle"), (1.0, "end")] {
        shapes += &label(MARGIN + share * width, bottom + 10.0, anchor, &seconds(share * summary.length as f64));
    }
    picture("timeline", MARGIN + width, bottom + 20.0, &shapes)
}

fn matrix(lanes: &[Lane]) -> String {
    const SIDE: f64 = 340.0;
    const TOP: f64 = 20.0;
    let sent = |from: &Lane, to: usize| from.records.iter().map(|record| record.sent[to]).sum::<u64>();
    let most = lanes.iter().flat_map(|from| (0..lanes.len()).map(|to| sent(from, to))).max().unwrap_or(0);
    let (cell, mut shapes) = (SIDE / lanes.len() as f64, String::new());
    for (row, from) in lanes.iter().enumerate() {
        let along = row as f64 * cell;
        if row % lanes.len().div_ceil(if lanes.len() < MOST_LANES as usize { 12 } else { 4 }) == 0 {
            shapes += &label(MARGIN - 8.0, TOP + along + cell / 2.0, "end", &from.label);
            shapes += &label(MARGIN + along + cell / 2.0, TOP / 2.0, "middle", &from.label);
        }
        for (column, to) in lanes.iter().enumerate() {
            let look = match sent(from, column) {
                0 => r#"class="ground""#.into(),
                bytes => format!(r#"class="mark" opacity="{:.2}""#, 0.25 + 0.75 * bytes as f64 / most as f64),
            };
            let tip = format!("{} to {}: {}", from.label, to.label, size(sent(from, column)));
            shapes += &rectangle([MARGIN + column as f64 * cell, TOP + along, cell - 1.0, cell - 1.0], &look, &tip);
        }
    }
    let note = "Bytes of messages and one-sided operations, from the row's rank to the column's, without collectives.";
    let note = format!("{note} The strongest colour is {}.", size(most));
    section("Who talks to whom", &note, &picture("matrix", MARGIN + SIDE, TOP + SIDE, &shapes))
}

fn sizes(summary: &Summary) -> String {
    const ROW: f64 = 20.0;
    const LONGEST: f64 = 260.0;
    let count = |bits: u32| summary.records.iter().map(|record| record.sizes[bits as usize]).sum::<u64>();
    let used: Vec<u32> = (0..=u64::BITS).filter(|&bits| count(bits) > 0).collect();
    let (most, mut shapes) = (used.iter().map(|&bits| count(bits)).max().unwrap_or(1), String::new());
    for (&bits, row) in used.iter().zip(0..) {
        let (top, length) = (f64::from(row) * ROW, (LONGEST * count(bits) as f64 / most as f64).max(1.0));
        let least = size(bits.checked_sub(1).map_or(0, |power| 1 << power));
        shapes += &label(MARGIN - 8.0, top + ROW / 2.0, "end", &least);
        shapes += &rectangle(
            [MARGIN, top + 2.0, length, ROW - 4.0],
            r#"class="mark""#,
            &format!("{} from {least}", count(bits)),
        );
        shapes += &label(MARGIN + length + 6.0, top + ROW / 2.0, "start", &count(bits).to_string());
    }
    let body = if used.is_empty() { "None.".into() } else { picture("sizes", 416.0, used.len() as f64 * ROW, &shapes) };
    section("Message sizes", "How many of these had at least this size, and less than twice it.", &body)
}

pub fn render(summary: &Summary) -> String {
    let (lanes, command) = (lanes(summary), escaped(&summary.command));
    let keys = KINDS.iter().enumerate().map(|(kind, name)| format!("<span class=\"key kind{kind}\">{name}</span> "));
    let keys = keys.collect::<String>() + "<span class=\"key outside\">outside MPI</span>";
    let communicators = summary.totals(|record| &record.communicators).into_iter().take(MOST_LANES as usize);
    let communicators = communicators.map(|tally| [tally.name, tally.calls.to_string(), size(tally.bytes)]);
    [
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">",
        "<meta name=\"viewport\" content=\"width=device-width\">",
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n",
        &format!("<title>MPI profile: {command}</title>\n<style>\n{}</style>\n", include_str!("page.css")),
        &format!("<h1>MPI profile</h1><p><code>{command}</code></p>\n<p>{}</p>\n", summary.verdict().join(" ")),
        &section("Each rank over time", &keys, &timeline(summary, &lanes)),
        &format!("<div class=\"pair\">{}{}</div>", matrix(&lanes), sizes(summary)),
        &section(
            "Functions",
            "Calls and bytes are the job's; times are a rank's.",
            &table("functions", COLUMNS, summary.rows()),
        ),
        &section(
            "Communicators",
            "Sends and collectives, by name.",
            &table("communicators", ["name", "calls", "bytes"], communicators),
        ),
        "</html>\n",
    ]
    .concat()
}
