//! The one table of the other launchers' variables and MCA parameters. Each stands for a flag, and yields to it.

use tercet::config::Kind;
use tercet::platform::cpus;

use crate::flags::{self, Key};

/// Makes the flag's value, or `None` if the parameter asks for nothing.
type Convert = fn(&str) -> Result<Option<String>, String>;

pub struct Parameter {
    pub key: Key,
    /// Separated by spaces. Those in small letters are MCA parameters.
    names: &'static str,
    pub convert: Convert,
}

const fn parameter(key: Key, names: &'static str, convert: Convert) -> Parameter {
    Parameter { key, names, convert }
}

/// Of two that stand for one flag, the first wins.
pub const PARAMETERS: &[Parameter] = &[
    parameter(Key::DefaultHostFile, "orte_default_hostfile prte_default_hostfile", same),
    parameter(Key::RankFile, "rmaps_rank_file_path orte_rankfile", same),
    parameter(Key::NoLocal, "rmaps_base_no_schedule_local", switch),
    parameter(Key::PerNode, "I_MPI_PERHOST", same),
    parameter(Key::Launcher, "HYDRA_LAUNCHER HYDRA_BOOTSTRAP I_MPI_HYDRA_BOOTSTRAP", same),
    parameter(Key::LauncherProgram, "plm_rsh_agent plm_ssh_agent orte_rsh_agent", first_choice),
    parameter(Key::LauncherProgram, "HYDRA_LAUNCHER_EXEC HYDRA_BOOTSTRAP_EXEC I_MPI_HYDRA_BOOTSTRAP_EXEC", same),
    parameter(Key::LauncherArguments, "plm_rsh_args plm_ssh_args", same),
    parameter(
        Key::LauncherArguments,
        "HYDRA_LAUNCHER_EXTRA_ARGS I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS",
        hydra_arguments,
    ),
    parameter(Key::UseInterfaces, "btl_tcp_if_include HYDRA_IFACE I_MPI_HYDRA_IFACE", same),
    parameter(Key::AvoidInterfaces, "btl_tcp_if_exclude", same),
    parameter(Key::ExportList, "mca_base_env_list", same),
    parameter(Key::BindTo, "hwloc_base_binding_policy hwloc_default_binding_policy HYDRA_BINDING", same),
    parameter(Key::BindTo, "I_MPI_PIN", intel_switch),
    parameter(Key::BindTo, "I_MPI_PIN_DOMAIN", intel_domain),
    parameter(Key::BindTo, "I_MPI_PIN_PROCESSOR_LIST", intel_list),
    parameter(Key::MapBy, "rmaps_base_mapping_policy rmaps_default_mapping_policy HYDRA_MAPPING", same),
    parameter(Key::RankBy, "rmaps_base_ranking_policy rmaps_default_ranking_policy", same),
    parameter(Key::CpuSet, "hwloc_base_cpu_set hwloc_base_cpu_list hwloc_default_cpu_list", same),
    parameter(Key::UseThreads, "hwloc_base_use_hwthreads_as_cpus", switch),
    parameter(Key::NoOversubscribe, "rmaps_base_no_oversubscribe", switch),
    parameter(Key::ReportBindings, "hwloc_base_report_bindings", switch),
    parameter(Key::Tag, "orte_tag_output", switch),
    parameter(Key::Timeout, "I_MPI_JOB_TIMEOUT I_MPI_MPIEXEC_TIMEOUT", same),
    parameter(Key::KeepSurvivors, "mpi_ft_enable", switch),
    parameter(Key::Unsupported, "I_MPI_PIN_PROCESSOR_EXCLUDE_LIST orte_fork_agent prte_fork_agent", same),
];

fn same(text: &str) -> Result<Option<String>, String> {
    Ok(Some(text.into()))
}

fn switch(text: &str) -> Result<Option<String>, String> {
    let is_on =
        Kind::Switch.parse(text).or(["disable", "enable"].iter().zip(0..).find(|it| *it.0 == text).map(|it| it.1));
    Ok((is_on.ok_or_else(|| format!("\"{text}\" is neither on nor off"))? != 0).then(String::new))
}

/// Of Open MPI's `ssh : rsh`.
fn first_choice(text: &str) -> Result<Option<String>, String> {
    same(text.split(" :").next().unwrap_or_default())
}

/// Slurm puts a flag for Hydra's own srun into every job's environment.
fn hydra_arguments(text: &str) -> Result<Option<String>, String> {
    same(&text.replace("--external-launcher", ""))
}

fn intel_switch(text: &str) -> Result<Option<String>, String> {
    Ok(switch(text)?.is_none().then(|| "none".into()))
}

fn intel_domain(text: &str) -> Result<Option<String>, String> {
    let threads = std::env::var("OMP_NUM_THREADS").ok().and_then(|count| flags::positive(&count).ok());
    Ok(match text.strip_suffix(":compact").unwrap_or(text) {
        "auto" => None,
        "omp" => Some(threads.map_or("node".into(), |count| format!("hwthread:{count}"))),
        "cache" => Some("l3cache".into()),
        "sock" => Some("socket".into()),
        cache @ ("cache1" | "cache2" | "cache3") => Some(format!("l{}cache", &cache[5..])),
        shape @ ("core" | "socket" | "numa" | "node") => Some(shape.into()),
        count if flags::positive(count).is_ok() => Some(format!("hwthread:{count}")),
        _ => return Err(format!("\"{text}\" is none of auto, omp, a count, core, cache, numa, socket, node")),
    })
}

fn intel_list(text: &str) -> Result<Option<String>, String> {
    Ok(Some(match (text, cpus::parse_list(text)) {
        ("all", _) => "hwthread".into(),
        ("allcores", _) => "core".into(),
        ("allsocks", _) => "socket".into(),
        (_, Some(cpus)) => format!("user:{}", cpus.iter().map(u32::to_string).collect::<Vec<_>>().join(",")),
        _ => return Err(format!("\"{text}\" is none of all, allcores, allsocks, a list such as 0-3,8")),
    }))
}

impl Parameter {
    /// The variables that set it.
    pub fn variables(&self) -> impl Iterator<Item = String> {
        self.names.split(' ').flat_map(|name| {
            let prefixes = if name.starts_with(char::is_lowercase) { &["OMPI_MCA_", "PRTE_MCA_"][..] } else { &[""] };
            prefixes.iter().map(move |prefix| format!("{prefix}{name}"))
        })
    }
}

pub fn help() -> String {
    let line = |parameter: &Parameter| {
        let meaning = flags::spelling(parameter.key).unwrap_or(match parameter.key {
            Key::AvoidInterfaces => "all but -iface",
            Key::ExportList => "-x;-x;...",
            _ => "refused",
        });
        format!("\n  {meaning:22}{}", parameter.names)
    };
    PARAMETERS.iter().map(line).collect()
}
