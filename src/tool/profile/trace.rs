//! The calls in Chrome's trace format, which Perfetto opens: a process for each rank, a track for each thread.

use serde_json::json;

use super::summary::{Summary, seconds};

pub fn render(summary: &Summary) -> String {
    let mut events = Vec::new();
    for (record, rank) in summary.records.iter().zip(0u64..) {
        // Perfetto keeps process 0 for the system, and wants no thread number twice.
        let (process, mut threads) = (rank + 1, Vec::new());
        let mut title = format!("rank {rank} on {}", record.host);
        if record.shortest_span > 0 {
            title += &format!(", calls of {} or more", seconds(record.shortest_span as f64));
        }
        events.push(json!({"ph": "M", "name": "process_name", "pid": process, "args": {"name": title}}));
        for span in &record.spans {
            if !threads.contains(&span.thread) {
                threads.push(span.thread);
            }
            let thread = threads.iter().take_while(|&&known| known != span.thread).count() as u64;
            events.push(json!({
                "ph": "X",
                "name": record.functions[span.function as usize].name,
                "pid": process,
                "tid": process + thread * u64::from(summary.ranks),
                "ts": (summary.length - record.length + span.start) as f64 / 1e3,
                "dur": span.length as f64 / 1e3,
                "args": {"bytes": span.bytes},
            }));
        }
    }
    json!({"otherData": {"command": summary.command}, "traceEvents": events}).to_string()
}
