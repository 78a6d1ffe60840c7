//! The calls in Chrome's trace format, which Perfetto opens: a process for each rank, a track for each thread.

use super::summary::{Summary, seconds};

fn quoted(text: &str) -> String {
    let escape = |letter: char| match letter {
        '"' | '\\' | ..' ' => format!("\\u{:04x}", letter as u32),
        _ => letter.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

pub fn render(summary: &Summary) -> String {
    let mut events = Vec::new();
    for (record, rank) in summary.records.iter().zip(0u64..) {
        // Perfetto keeps process 0 for the system, and wants no thread number twice.
        let (process, mut threads) = (rank + 1, Vec::new());
        let mut title = format!("rank {rank} on {}", record.host);
        if record.shortest_span > 0 {
            title += &format!(", calls of {} or more", seconds(record.shortest_span as f64));
        }
        events.push(format!(
            r#"{{"ph":"M","name":"process_name","pid":{process},"args":{{"name":{}}}}}"#,
            quoted(&title)
        ));
        for span in &record.spans {
            if !threads.contains(&span.thread) {
                threads.push(span.thread);
            }
            let thread = threads.iter().take_while(|&&known| known != span.thread).count() as u64;
            events.push(format!(
                r#"{{"ph":"X","name":"{}","pid":{process},"tid":{},"ts":{:.3},"dur":{:.3},"args":{{"bytes":{}}}}}"#,
                record.functions[span.function as usize].name,
                process + thread * u64::from(summary.ranks),
                (summary.length - record.length + span.start) as f64 / 1e3,
                span.length as f64 / 1e3,
                span.bytes,
            ));
        }
    }
    format!(
        "{{\"otherData\":{{\"command\":{}}},\"traceEvents\":[\n{}\n]}}\n",
        quoted(&summary.command),
        events.join(",\n")
    )
}
