//! The one table of mpiexec's flags, in both families' spellings.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Key {
    Count,
    PerNode,
    PerSocket,
    OnePerNode,
    ByNode,
    ConfigFile,
    UniverseSize,
    Abi,
    Directory,
    SearchPath,
    Hosts,
    HostFile,
    DefaultHostFile,
    RankFile,
    NoLocal,
    Launcher,
    LauncherProgram,
    LauncherArguments,
    UseInterfaces,
    AvoidInterfaces,
    Tuning,
    TuningFile,
    ExportList,
    ErrorHandler,
    Set,
    SetForAll,
    Export,
    Inherit,
    InheritForAll,
    InheritNothing,
    InheritNothingForAll,
    InheritEverything,
    BindTo,
    MapBy,
    RankBy,
    CpuSet,
    CpusPerRank,
    UseThreads,
    NoOversubscribe,
    ReportBindings,
    Label,
    LabelPattern,
    Tag,
    OutputFile,
    ErrorFile,
    OutputFolder,
    OutputOptions,
    Merge,
    Stdin,
    Timeout,
    FaultTolerance,
    KeepSurvivors,
    Check,
    Profile,
    Debug,
    Help,
    Version,
    Ignored,
    Unsupported,
}

pub struct Flag {
    pub key: Key,
    /// Separated by spaces. Each is accepted with one dash or two.
    names: &'static str,
    /// A word for each value.
    pub values: &'static str,
    help: &'static str,
}

const fn flag(key: Key, names: &'static str, values: &'static str, help: &'static str) -> Flag {
    Flag { key, names, values, help }
}

const FLAGS: &[Flag] = &[
    flag(Key::Count, "-n -np -c", "N", "run N ranks of this program"),
    flag(Key::PerNode, "-ppn -perhost -N --npernode", "N", "give each host N ranks in a row"),
    flag(Key::PerSocket, "--npersocket", "N", "as --map-by ppr:N:socket"),
    flag(Key::OnePerNode, "--pernode -rr", "", "as -ppn 1"),
    flag(Key::ByNode, "--bynode", "", "as --map-by node"),
    flag(Key::ConfigFile, "-configfile --app", "FILE", "read one program and its flags from each line"),
    flag(Key::UniverseSize, "-usize", "N", "the value of MPI_UNIVERSE_SIZE"),
    flag(Key::Abi, "--abi", "ABI", "this program is built for: standard, mpich, openmpi"),
    flag(Key::Directory, "-wdir -wd -gwdir", "DIR", "run in DIR"),
    flag(Key::SearchPath, "-path -gpath", "DIRS", "look for the program in DIRS before PATH"),
    flag(Key::Hosts, "-hosts -host -H -hostlist", "HOST[:N],...", "run on these hosts, N ranks in a row on each"),
    flag(
        Key::HostFile,
        "-f -hostfile -machinefile -machine",
        "FILE",
        "the same, from a file; -H then picks among them",
    ),
    flag(Key::DefaultHostFile, "--default-hostfile", "FILE", "the same, if nothing else names hosts"),
    flag(Key::RankFile, "--rankfile -rf", "FILE", "place ranks by lines such as rank 0=HOST slot=1:0-2"),
    flag(Key::NoLocal, "--nolocal", "", "run no rank on this host"),
    flag(
        Key::Launcher,
        "-launcher -bootstrap",
        "HOW",
        "reach other hosts by ssh, slurm, lsf or sge; fork only pretends",
    ),
    flag(Key::LauncherProgram, "-launcher-exec -bootstrap-exec", "COMMAND", "run this in place of ssh or srun"),
    flag(Key::LauncherArguments, "-bootstrap-exec-args", "WORDS", "add these arguments to it"),
    flag(Key::UseInterfaces, "-iface", "NAME,...", "use TCP only on these interfaces, or subnets such as 10.1.0.0/16"),
    flag(Key::SetForAll, "-genv", "NAME VALUE", "set a variable for all programs; also NAME=VALUE"),
    flag(Key::Set, "-env", "NAME VALUE", "set a variable for this program"),
    flag(Key::Export, "-x", "NAME[=VALUE]", "the same"),
    flag(Key::InheritForAll, "-genvlist", "NAME,...", "pass on only these variables"),
    flag(Key::Inherit, "-envlist", "NAME,...", "the same, to this program"),
    flag(Key::InheritNothingForAll, "-genvnone", "", "pass on no variable"),
    flag(Key::InheritNothing, "-envnone", "", "the same, to this program"),
    flag(Key::InheritEverything, "-envall", "", "pass on all variables to this program"),
    flag(Key::BindTo, "--bind-to -binding", "WHAT", "none, hwthread, core[:N], l3cache, numa, socket, user:0,1+2"),
    flag(Key::MapBy, "--map-by", "WHAT", "[ppr:N:]core|l3cache|numa|socket|node[:PE=M]"),
    flag(Key::RankBy, "--rank-by", "WHAT", "number the mapped ranks by slot, node, core, numa or socket"),
    flag(Key::CpuSet, "--cpu-set --cpu-list", "CPUS", "use only these CPUs, such as 0-3,8"),
    flag(Key::CpusPerRank, "--cpus-per-proc --cpus-per-rank", "M", "bind each rank to M cores"),
    flag(Key::UseThreads, "--use-hwthread-cpus", "", "count hardware threads as cores"),
    flag(Key::NoOversubscribe, "--nooversubscribe", "", "refuse more ranks than CPUs"),
    flag(Key::ReportBindings, "--report-bindings --display-map -print-rank-map", "", "print each rank's CPUs"),
    flag(Key::Label, "-l -prepend-rank", "", "start each line with [RANK]"),
    flag(Key::LabelPattern, "-prepend-pattern", "TEXT", "start each line with TEXT; %r is the rank, %h the host"),
    flag(Key::Tag, "--tag-output", "", "start each line with [JOB,RANK]<stdout>:"),
    flag(Key::OutputFile, "-outfile-pattern -outfile", "FILE", "write standard output to FILE; %r is the rank"),
    flag(Key::ErrorFile, "-errfile-pattern -errfile", "FILE", "the same for standard error"),
    flag(Key::OutputFolder, "--output-filename", "DIR", "also write DIR/1/rank.N/stdout and stderr"),
    flag(Key::OutputOptions, "--output", "WHAT,...", "tag, merge-stderr-to-stdout, dir=DIR, file=FILE; :nocopy"),
    flag(Key::Merge, "--merge-stderr-to-stdout", "", "send standard error to standard output"),
    flag(Key::Stdin, "--stdin -s", "RANKS", "who reads standard input: ranks such as 1,4-6 (default 0), all or none"),
    flag(Key::Timeout, "--timeout", "SECONDS", "end the job after this long; also MPIEXEC_TIMEOUT"),
    flag(Key::FaultTolerance, "--with-ft", "ulfm|no", "when ranks die, tell the others and let them go on"),
    flag(Key::KeepSurvivors, "-disable-auto-cleanup --enable-recovery", "", "as --with-ft ulfm"),
    flag(Key::Check, "--check", "", "report mistakes that MPI need not notice"),
    flag(Key::Profile, "--profile", "", "report where the time went, with a page and a trace"),
    flag(Key::Debug, "--debug", "RANK", "run this rank under gdb, which gets standard input"),
    flag(Key::Help, "-h --help", "", "print this"),
    flag(Key::Version, "-V --version -info", "", "print the version"),
    flag(
        Key::Tuning,
        "--mca --gmca --omca --prtemca --pmixmca",
        "NAME VALUE",
        "set a parameter of those listed below; others have no effect",
    ),
    flag(Key::TuningFile, "--tune --am", "FILE,...", "read -x and --mca flags, or NAME = VALUE lines"),
    flag(Key::ErrorHandler, "--initial-errhandler", "NAME", "start with mpi_errors_return or mpi_errors_abort"),
    flag(Key::Unsupported, "-gpus-per-proc --add-host --add-hostfile --preload-files --preload-binary", "", ""),
    flag(Key::Ignored, "-rmk -demux -topolib -membind -localhost -arch --prefix --launch-agent --tmpdir", "VALUE", ""),
    flag(
        Key::Ignored,
        "--allow-run-as-root --oversubscribe -genvall --noprefix -q --quiet -v --verbose -enable-x -disable-x \
         -ordered-output -print-all-exitcodes -disable-hostname-propagation --byslot --bycore \
         --display-allocation --get-stack-traces --report-state-on-timeout",
        "",
        "",
    ),
];

pub fn spelling(key: Key) -> Option<&'static str> {
    spellings().find(|(_, flag)| flag.key == key && key != Key::Unsupported).map(|(name, _)| name)
}

pub fn positive(text: &str) -> Result<u32, String> {
    let number = text.trim().parse::<i32>().ok().filter(|&number| number > 0);
    number.map(i32::unsigned_abs).ok_or_else(|| format!("\"{text}\" is not a whole number above 0"))
}

pub fn spellings() -> impl Iterator<Item = (&'static str, &'static Flag)> {
    FLAGS.iter().flat_map(|flag| flag.names.split(' ').map(move |name| (name, flag)))
}

fn undashed(word: &str) -> &str {
    word.strip_prefix("--").or_else(|| word.strip_prefix('-')).unwrap_or(word)
}

pub fn find(word: &str) -> Result<&'static Flag, String> {
    let wanted = undashed(word);
    spellings().find(|(name, _)| undashed(name) == wanted).map(|(_, flag)| flag).ok_or_else(|| {
        let nearest = spellings().min_by_key(|(name, _)| {
            let name = undashed(name);
            (
                strsim::damerau_levenshtein(name, wanted),
                usize::MAX - (1e3 * strsim::jaro_winkler(name, wanted)) as usize,
            )
        });
        format!("unknown flag {word}; did you mean {}? (--help lists all)", nearest.map_or("", |(name, _)| name))
    })
}

pub fn help() -> String {
    let mut text = String::from(
        "Usage: mpiexec [FLAG]... PROGRAM [ARGUMENT]... [: [FLAG]... PROGRAM [ARGUMENT]...]...\n\
         Runs programs built for Tercet, MPICH, Intel MPI or Open MPI as one job.\n\
         Every flag may have one dash or two.\n\n",
    );
    for flag in FLAGS.iter().filter(|flag| !flag.help.is_empty()) {
        let usage = format!("{} {}", flag.names.replace(' ', ", "), flag.values);
        let gap = if usage.len() > 34 { format!("\n{:36}", "") } else { String::new() };
        _ = writeln!(text, "  {:34}{gap} {}", usage.trim_end(), flag.help);
    }
    text += "\nAccepted, with no effect here:";
    let ignored: Vec<&str> = spellings().filter(|(_, flag)| flag.key == Key::Ignored).map(|(name, _)| name).collect();
    for line in ignored.chunks(5) {
        _ = write!(text, "\n  {}", line.join(" "));
    }
    text += "\n\nVariables and --mca parameters (also as OMPI_MCA_NAME and PRTE_MCA_NAME) that stand for flags:";
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_has_two_meanings() {
        let mut names: Vec<&str> = spellings().map(|(name, _)| undashed(name)).collect();
        names.sort_unstable();
        assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
    }

    #[test]
    fn an_unknown_flag_gets_the_nearest() {
        for (typed, meant) in [("--oversubscrib", "--oversubscribe"), ("-gnev", "-genv"), ("--bindto", "--bind-to")] {
            assert!(find(typed).err().unwrap().contains(&format!("did you mean {meant}?")), "{typed}");
        }
    }
}
