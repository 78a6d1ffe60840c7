//! What `mpiexec --profile` prints and writes, with the page as a real browser shows it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tercet_abi::Abi;
use tercet_ffi_tests::{Ending, Program, mpicc, mpiexec, output_of};

const AWKWARD_NAME: &str = "</title><b id=\"mine\">R&D \\ 'x'</b>";

/// Leaves what the test asks of the laid-out page in its title.
const PROBE: &str = r##"<script>
    const all = selector => [...document.querySelectorAll(selector)];
    const cells = id => all(`#${id} tr`).map(row => [...row.cells].map(cell => cell.textContent));
    document.title = encodeURIComponent(JSON.stringify({
        injected: all("#mine").length,
        fetched: performance.getEntriesByType("resource").length,
        overflows: document.documentElement.scrollWidth > window.innerWidth,
        functions: cells("functions"),
        communicators: cells("communicators"),
        talk: all("#matrix .mark").map(cell => cell.textContent),
        sizes: all("#sizes .mark").map(bar => bar.textContent),
        lanes: all("#timeline .ground").filter(lane => lane.getBoundingClientRect().width > 300).length,
        waiting: all("#timeline .kind2").filter(path => path.getBoundingClientRect().width > 30).length,
    })).replaceAll("%", " ");
</script>"##;

fn look_at(page: &Path) -> Value {
    // Without its policy the page runs the probe, and would run anything that a name smuggled in.
    let (text, probed) = (std::fs::read_to_string(page).unwrap(), page.with_file_name("probed.html"));
    std::fs::write(&probed, text.replace("Content-Security-Policy", "") + PROBE).unwrap();
    let mut browser = Command::new("chromium");
    browser.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--dump-dom"]);
    browser.args(["--disable-background-networking", "--disable-component-update", "--window-size=1000,800"]);
    browser.arg(format!("--user-data-dir={}", page.with_file_name("browser").display()));
    if probed.metadata().unwrap().uid() == 0 {
        browser.arg("--no-sandbox");
    }
    let shown = output_of(browser.arg(&probed));
    let title = shown.split_once("<title>").unwrap().1.split_once("</title>").unwrap().0;
    let unescape = |part: &str| format!("{}{}", char::from(u8::from_str_radix(&part[..2], 16).unwrap()), &part[2..]);
    serde_json::from_str(&title.split_whitespace().map(unescape).collect::<String>()).unwrap()
}

#[test]
fn the_table_the_page_and_the_trace_show_what_happened() {
    let program = Program::build(&mut mpicc(Abi::Mpich), "lopsided.c", include_str!("../programs/lopsided.c"));
    let folder = tempfile::tempdir().unwrap();
    let mut job = mpiexec(3);
    let Ending { status, stderr } =
        Ending::of(job.arg("--profile").arg(program.path()).arg(AWKWARD_NAME).current_dir(&folder));
    let has_row = |row: [&str; 4]| stderr.lines().any(|line| line.split_whitespace().take(4).eq(row));
    assert!(status == 0 && stderr.contains(": rank 2 spent"), "{stderr}");
    assert!(has_row(["MPI_Send", "100", "100", "KiB"]) && has_row(["MPI_Recv", "100", "100", "KiB"]), "{stderr}");

    let trace: Value =
        serde_json::from_slice(&std::fs::read(folder.path().join("tercet-profile.json")).unwrap()).unwrap();
    let events =
        |name: &'static str| trace["traceEvents"].as_array().unwrap().iter().filter(move |event| event["name"] == name);
    assert!(trace["otherData"]["command"].as_str().unwrap().ends_with(AWKWARD_NAME));
    assert_eq!(events("MPI_Send").filter(|event| event["pid"] == 1 && event["args"]["bytes"] == 1024).count(), 100);
    assert_eq!(
        events("MPI_Barrier").filter(|event| event["pid"] != 3 && event["dur"].as_f64().unwrap() > 1e5).count(),
        2
    );

    let page = look_at(&folder.path().join("tercet-profile.html"));
    assert_eq!([&page["injected"], &page["fetched"], &page["overflows"]], [&json!(0), &json!(0), &json!(false)]);
    assert_eq!(page["communicators"][1], json!([AWKWARD_NAME, "103", "100 KiB"]));
    assert_eq!(page["talk"], json!(["0 to 1: 100 KiB", "2 to 0: 40 B"]));
    assert_eq!(page["sizes"], json!(["1 from 32 B", "100 from 1 KiB"]));
    assert!(page["lanes"] == 3 && page["waiting"].as_u64() >= Some(2), "{page}");
    assert!(page["functions"].as_array().unwrap().iter().any(|row| row[0] == "MPI_Put" && row[2] == "40 B"), "{page}");
}
