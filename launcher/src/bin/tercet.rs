//! `tercet env`, `tercet info` and `tercet status`.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::process::ExitCode;

use tercet::boot::abi::Abi;
use tercet::platform::{cpus, process};
use tercet::{boot, config};
use tercet_launcher::install::{Install, VERSION, path_list, shell_word};

const HELP: &str = "Usage: tercet COMMAND

  env [--abi ABI]  print the variables that make programs run on Tercet under any launcher:
                       eval \"$(tercet env)\"
                   --abi standard, mpich or openmpi also preloads that family's libraries,
                   which programs with a DT_RPATH need
  info             print the version, ABIs, transports, launchers and settings
  status [PID]     print what each rank of your running jobs, or of the mpiexec with this
                   process id, is doing; with --stacks, their stacks, merged
  --version        print the version
  --help           print this";

/// Puts `entries` into a list variable, which may be unset.
fn extend(name: &str, entries: &str, at_front: bool) -> String {
    match (shell_word(entries), at_front) {
        (entries, true) => format!("export {name}={entries}\"${{{name}:+:${name}}}\""),
        (entries, false) => format!("export {name}=\"${{{name}:+${name}:}}\"{entries}"),
    }
}

fn env(install: &Install, abi: Option<Abi>) -> Result<String, String> {
    let stand_ins = install.stand_ins();
    let mut lines = vec![
        extend("LD_LIBRARY_PATH", &stand_ins.to_string_lossy(), true),
        format!("export MPI4PY_LIBMPI={}", shell_word(&install.library_for_mpi4py(abi).to_string_lossy())),
    ];
    if let Some(abi) = abi {
        let preload = path_list(abi.sonames().iter().map(|name| stand_ins.join(name))).to_string_lossy().into_owned();
        if preload.contains(' ') {
            let prefix = install.prefix.display();
            return Err(format!("LD_PRELOAD cannot hold a path with a space, as {prefix} has; use mpiexec --abi"));
        }
        lines.push(extend("LD_PRELOAD", &preload, false));
    }
    Ok(lines.join("\n"))
}

fn info(install: &Install) -> String {
    let mut text = format!("Tercet {VERSION}, MPI 5.0, installed in {}\n\nABIs\n", install.prefix.display());
    for abi in Abi::ALL {
        let state = if install.library(abi).exists() { abi.sonames().join(" ") } else { "not installed".into() };
        _ = writeln!(text, "  {:9} lib/{:21} {state}", abi.name(), abi.library());
    }
    let allowed = cpus::allowed(0).len();
    let single_copy = match (config::SINGLE_COPY.is_on(), process::can_attach_to_siblings()) {
        (false, _) => "turned off",
        (true, true) => "allowed",
        (true, false) => "refused here, so large messages go through shared memory",
    };
    let pmix = if tercet::boot::has_pmix() { "libpmix found" } else { "no libpmix on the loader's path" };
    let found = |is_there: bool| if is_there { "found" } else { "not found" };
    let ucc = found(tercet::coll::ucc::is_installed());
    let networks = tercet::transport::describe_networks().into_iter().map(|line| line + "\n  ");
    _ = write!(
        text,
        "\nTransports\n  shared memory, on one node; {allowed} CPUs allowed, {} usable at once\n  \
         single copy (cross-memory attach): {single_copy}\n  \
         {}UCC, for collectives: {ucc}\n\n\
         Launchers\n  mpiexec\n  PMI-1 (MPICH, Intel MPI, srun --mpi=pmi2): built in\n  \
         PMIx (Open MPI, srun --mpi=pmix): {pmix}\n\n{}\n{}\nSettings",
        cpus::usable(allowed),
        networks.collect::<String>(),
        tercet::p2p::describe(),
        tercet::coll::describe()
    );
    for setting in config::ALL {
        let value = setting.text();
        let note =
            if value == setting.default { String::new() } else { format!("  (default: \"{}\")", setting.default) };
        _ = write!(text, "\n  {}={value}{note}\n      {}", setting.name, setting.help);
    }
    config::complaints().for_each(|complaint| _ = writeln!(io::stderr(), "tercet: {complaint}"));
    text
}

fn status(wanted: Option<&str>, as_stacks: bool) -> Result<String, String> {
    let jobs =
        boot::running_jobs().into_iter().filter(|(pid, _)| wanted.is_none_or(|wanted| wanted == pid.to_string()));
    let describe = |(pid, socket): (u32, String)| {
        format!(
            "mpiexec {pid}\n{}",
            boot::status_of(&socket, as_stacks).unwrap_or_else(|error| format!("  {}", error.message()))
        )
    };
    match (jobs.map(describe).collect::<Vec<_>>(), wanted) {
        (snapshots, _) if !snapshots.is_empty() => Ok(snapshots.join("\n")),
        (_, Some(pid)) => Err(format!("{pid} is not the process id of an mpiexec of yours")),
        (_, None) => Err("none of your jobs has its mpiexec on this host".into()),
    }
}

fn run(arguments: &[&str]) -> Result<String, String> {
    let install = Install::of_this_program().map_err(|cause| format!("cannot find its own folder: {cause}"))?;
    match arguments {
        [] | ["help"] | [.., "--help" | "-h"] => Ok(HELP.into()),
        ["--version" | "-V" | "version"] => Ok(format!("tercet (Tercet) {VERSION}")),
        ["info"] => Ok(info(&install)),
        ["status"] => status(None, false),
        ["status", "--stacks"] => status(None, true),
        ["status", pid] => status(Some(pid), false),
        ["status", "--stacks", pid] | ["status", pid, "--stacks"] => status(Some(pid), true),
        ["env"] => env(&install, None),
        ["env", "--abi", abi] => env(&install, Some(abi.parse()?)),
        [command @ ("env" | "info" | "status"), rest @ ..] => {
            Err(format!("{command} does not take {}; try --help", rest.join(" ")))
        }
        [unknown, ..] => {
            let nearest = ["env", "info", "status", "--help", "--version"]
                .into_iter()
                .min_by_key(|name| strsim::levenshtein(name, unknown));
            Err(format!("unknown command {unknown}; did you mean {}?", nearest.unwrap_or_default()))
        }
    }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    match run(&arguments.iter().flat_map(|word| word.splitn(2, '=')).collect::<Vec<_>>()) {
        Ok(answer) => ExitCode::from(u8::from(writeln!(io::stdout(), "{answer}").is_err())),
        Err(message) => {
            _ = writeln!(io::stderr(), "tercet: {message}");
            ExitCode::from(2)
        }
    }
}
