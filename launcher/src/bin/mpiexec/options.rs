//! The command line.

use std::collections::{HashMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tercet::boot::Program;
use tercet::boot::abi::Abi;
use tercet::boot::control::{self, SOCKET_VARIABLE};
use tercet::config::Kind;

use crate::allocation::{self, variable};
use crate::detect::detect;
use crate::environment::{Environment, Search};
use crate::flags::{self, Key, positive};
use crate::hosts::Host;
use crate::interfaces::Interfaces;
use crate::parameters::{self, PARAMETERS};
use crate::placement::{Machine, Policy};
use crate::remote::shell::RemoteShell;
use crate::routes::{Label, Routes};
use crate::{hosts, text_file};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Inherited {
    #[default]
    All,
    Only(Vec<String>),
}

/// One program with its own flags. A count of 0 means that none was given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct App {
    pub program: Program,
    pub abi: Option<Abi>,
    #[serde(skip)]
    pub inherited: Option<Inherited>,
    /// The first program's also serve those that have none.
    #[serde(skip)]
    pub hosts: Option<Vec<Host>>,
    #[serde(skip)]
    pub host_file: Option<Vec<Host>>,
    /// Whose spelling named the file, if only one family has it.
    #[serde(skip)]
    pub host_file_family: Option<Abi>,
}

#[derive(Default)]
pub struct Options {
    pub apps: Vec<App>,
    env: Vec<(OsString, OsString)>,
    /// By `-x`. Spawned jobs get these too.
    pub exported: Vec<(OsString, OsString)>,
    inherited: Inherited,
    /// The flags that were given.
    given: Vec<Key>,
    /// Those of `--mca`, as variables.
    tuning: Vec<(OsString, OsString)>,
    pub rank_file: Option<PathBuf>,
    pub no_local: bool,
    pub interfaces: Option<Interfaces>,
    /// Flags and their values.
    pub placement: Vec<(Key, String)>,
    pub remote_shell: RemoteShell,
    pub report_bindings: bool,
    pub routes: Routes,
    /// The ranks that read standard input.
    pub readers: Vec<RangeInclusive<u32>>,
    pub timeout: Option<Duration>,
    pub is_fault_tolerant: bool,
    /// The rank that runs under gdb.
    pub debugged: Option<u32>,
    pub universe_size: Option<u32>,
    /// Printed instead of running anything.
    pub answer: Option<String>,
    pub per_node: Option<u32>,
    pub default_hosts: Option<Vec<Host>>,
}

impl App {
    /// As far as this host can tell.
    fn family(&self) -> Option<Abi> {
        let environment = Environment::new(&Vec::from_iter(std::env::vars_os()));
        let origin = std::env::current_dir().ok()?;
        let directory = origin.join(self.program.wdir.as_deref().unwrap_or_default());
        let search = Search { directory, origin, folders: environment.get("PATH").into() };
        let detected =
            || detect(&search.program(&self.program.path).ok()?, &self.program.args, &search, &environment).ok()?.abi;
        self.abi.or_else(detected)
    }
}

/// Other hosts are taken to be built like this one.
fn cores_of_a_host() -> Result<u32, String> {
    Ok(Machine::this(&Policy::from_flags(&[])?)?.cores())
}

type Words = VecDeque<OsString>;

/// Zero or less means no limit, as in Hydra.
fn time_limit(text: &str) -> Result<Option<Duration>, String> {
    let seconds = text.trim().parse::<f64>().ok().filter(|seconds| !seconds.is_nan());
    let seconds = seconds.ok_or_else(|| format!("\"{text}\" is not a number of seconds"))?;
    Ok((seconds > 0.0).then(|| Duration::from_secs_f64(seconds.min(1e9))))
}

fn split_assignment(word: &OsStr) -> Option<(OsString, OsString)> {
    let (name, value) = word.as_bytes().split_at(word.as_bytes().iter().position(|&byte| byte == b'=')?);
    Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
}

/// `NAME=VALUE`, or `NAME` and then its value.
fn assignment(first: &OsStr, words: &mut Words) -> Result<(OsString, OsString), String> {
    match split_assignment(first).or_else(|| Some((first.into(), words.pop_front()?))) {
        Some((name, value)) if !name.is_empty() => Ok((name, value)),
        _ => Err("expected NAME VALUE or NAME=VALUE".into()),
    }
}

/// `NAME=VALUE`, or the `NAME` of a variable that is set here.
fn export(word: &OsStr) -> Option<(OsString, OsString)> {
    split_assignment(word).or_else(|| std::env::vars_os().find(|(name, _)| name == word))
}

fn readers(text: &str) -> Option<Vec<RangeInclusive<u32>>> {
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?).filter(|range| !range.is_empty())
    };
    match text {
        "none" => Some(Vec::new()),
        "all" => Some(vec![0..=u32::MAX]),
        _ => text.split(',').map(range).collect(),
    }
}

fn read_config(path: &Path) -> Result<Vec<OsString>, String> {
    let mut all = Vec::<OsString>::new();
    for (line, number) in text_file::read(path)?.replace("\\\n", " ").lines().zip(1..) {
        let words = text_file::words(line).map_err(|why| format!("{}: line {number}: {why}", path.display()))?;
        all.extend(words.into_iter().chain([":".into()]).map(OsString::from));
    }
    Ok(all)
}

impl Options {
    pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Self, String> {
        let mut options = Self { readers: vec![0..=0], ..Self::default() };
        if let Some(seconds) = variable("MPIEXEC_TIMEOUT") {
            options.timeout = time_limit(&seconds).map_err(|why| format!("MPIEXEC_TIMEOUT: {why}"))?;
        }
        options.universe_size = variable("MPIEXEC_UNIVERSE_SIZE").and_then(|size| positive(&size).ok());
        options.read(arguments.into_iter().collect())?;
        if options.answer.is_some() {
            return Ok(options);
        }
        for app in &mut options.apps {
            let is_open_mpis =
                app.host_file.is_some() && app.host_file_family.or_else(|| app.family()) == Some(Abi::OpenMpi);
            if let Some(file) = app.host_file.as_mut().filter(|_| is_open_mpis) {
                hosts::fill_cores(file, cores_of_a_host)?;
            }
            app.hosts = match (app.hosts.take(), app.host_file.take()) {
                (Some(chosen), Some(file)) => Some(hosts::pick(&chosen, &file)?),
                (chosen, file) => chosen.or(file),
            };
        }
        options.apply_parameters()?;
        if options.apps[0].hosts.is_none() && options.default_hosts.is_none() {
            options.default_hosts = allocation::from_environment()?;
        }
        Ok(options)
    }

    /// The variables that a rank inherits were meant for the mpiexec that started it.
    fn apply_parameters(&mut self) -> Result<(), String> {
        let inherited = std::env::vars_os().filter(|_| variable(SOCKET_VARIABLE).is_none());
        let given = self.env.iter().chain(&self.exported).chain(&self.tuning).cloned();
        let sources: [HashMap<_, _>; 2] = [given.collect(), inherited.collect()];
        for (source, parameter) in sources.iter().flat_map(|source| PARAMETERS.iter().map(move |it| (source, it))) {
            let set = |name: String| Some((source.get(OsStr::new(&name)).filter(|value| !value.is_empty())?, name));
            let Some((value, name)) = parameter.variables().find_map(set) else { continue };
            if !self.given.contains(&parameter.key) {
                let apply =
                    |value: String| self.apply(parameter.key, value.into(), &mut App::default(), &mut Words::new());
                let applied =
                    (parameter.convert)(value.to_string_lossy().trim()).and_then(|value| value.map(apply).transpose());
                applied.map_err(|why| format!("{name}: {why}"))?;
            }
        }
        Ok(())
    }

    /// Open MPI 4 has flags in such a file, and Open MPI 5 assignments.
    fn read_tuning(&mut self, path: &str, app: &mut App) -> Result<(), String> {
        let line = |line: &str| {
            let mut words: Words = match line.split_once('=').filter(|_| !line.starts_with('-')) {
                Some((name, value)) => ["--mca", name.trim(), value.trim().trim_matches('"')].map(Into::into).into(),
                None => text_file::words(line)?.into_iter().map(Into::into).collect(),
            };
            while let Some(word) = words.pop_front() {
                let (key, value) = (flags::find(&word.to_string_lossy())?.key, words.pop_front());
                let value = value.filter(|_| [Key::Export, Key::Tuning].contains(&key));
                self.apply(key, value.ok_or("write -x NAME=VALUE or --mca NAME VALUE")?, app, &mut words)?;
            }
            Ok(())
        };
        text_file::parse_lines(&text_file::read(path.as_ref())?, line).map(drop).map_err(|why| format!("{path}: {why}"))
    }

    fn read(&mut self, mut words: Words) -> Result<(), String> {
        let (mut app, mut has_config) = (App::default(), false);
        while let Some(word) = words.pop_front().filter(|_| self.answer.is_none()) {
            if word == ":" {
                if app.program.count > 0 {
                    return Err("no program is given before \":\"".into());
                }
            } else if word == "--" || !word.as_bytes().starts_with(b"-") {
                app.program.path = if word == "--" { words.pop_front().unwrap_or_default() } else { word };
                app.program.args = std::iter::from_fn(|| words.pop_front_if(|word| word != ":")).collect();
                self.apps.push(std::mem::take(&mut app));
            } else {
                let (name, attached) =
                    split_assignment(&word).map_or((word, None), |(name, value)| (name, Some(value)));
                let name = name.to_string_lossy();
                let flag = flags::find(&name)?;
                if flag.values.is_empty() && attached.is_some() {
                    return Err(format!("{name} takes no value"));
                } else if flag.key == Key::ConfigFile && std::mem::replace(&mut has_config, true) {
                    return Err(format!("{name} may be given once"));
                }
                if flag.key == Key::HostFile {
                    let is_hydras = ["-f", "-machine"].contains(&&*name).then_some(Abi::Mpich);
                    app.host_file_family = name.starts_with("--").then_some(Abi::OpenMpi).or(is_hydras);
                }
                let value =
                    if flag.values.is_empty() { Some(OsString::new()) } else { attached.or_else(|| words.pop_front()) };
                let value = value.ok_or_else(|| format!("{name} needs {}", flag.values))?;
                self.apply(flag.key, value, &mut app, &mut words).map_err(|why| format!("{name}: {why}"))?;
            }
        }
        if self.answer.is_none() && (self.apps.is_empty() || app.program.count > 0) {
            return Err("no program is given; try mpiexec -n 2 ./program, or --help".into());
        }
        Ok(())
    }

    fn apply(&mut self, key: Key, value: OsString, app: &mut App, words: &mut Words) -> Result<(), String> {
        let text = value.to_string_lossy().into_owned();
        let names = || Inherited::Only(text.split(',').map(|name| name.trim().into()).collect());
        self.given.push(key);
        match key {
            Key::Count => app.program.count = positive(&text)?,
            Key::PerNode => self.per_node = Some(positive(&text)?),
            Key::OnePerNode => self.per_node = Some(1),
            Key::ConfigFile => read_config(value.as_ref())?.into_iter().rev().for_each(|word| words.push_front(word)),
            Key::UniverseSize if ["system", "infinite"].contains(&text.to_ascii_lowercase().as_str()) => {}
            Key::UniverseSize => self.universe_size = Some(positive(&text)?),
            Key::Abi => app.abi = Some(text.parse()?),
            Key::Directory => app.program.wdir = Some(value),
            Key::SearchPath => app.program.search_path = Some(value),
            Key::Hosts => app.hosts.get_or_insert_default().extend(hosts::parse_list(&text)?),
            Key::HostFile => app.host_file = Some(hosts::read_file(value.as_ref())?),
            // Open MPI's own default file holds only comments.
            Key::DefaultHostFile => match hosts::read_file(value.as_ref()) {
                Err(why) if text == "none" || why.ends_with(hosts::NONE_NAMED) => {}
                read => hosts::fill_cores(self.default_hosts.insert(read?), cores_of_a_host)?,
            },
            Key::RankFile => self.rank_file = Some(value.into()),
            Key::MapBy if text.to_ascii_lowercase().starts_with("rankfile:file=") => {
                self.rank_file = text.split_once('=').map(|(_, path)| path.into());
            }
            Key::NoLocal => self.no_local = true,
            Key::Launcher => self.remote_shell.kind = Some(text.parse()?),
            Key::LauncherProgram => self.remote_shell.program = Some(text),
            Key::LauncherArguments => self.remote_shell.arguments = text_file::words(&text).map(|_| text)?,
            Key::UseInterfaces | Key::AvoidInterfaces => {
                self.interfaces.get_or_insert(Interfaces { list: text, are_avoided: key == Key::AvoidInterfaces });
            }
            Key::Tuning => {
                self.tuning.push((format!("OMPI_MCA_{text}").into(), words.pop_front().ok_or("expected NAME VALUE")?));
            }
            Key::TuningFile => text.split(',').try_for_each(|path| self.read_tuning(path, app))?,
            Key::ExportList => self.env.extend(text.split(';').filter_map(|entry| export(entry.trim().as_ref()))),
            Key::ErrorHandler => self.env.push(control::initial_handler(&text)?),
            Key::Set => app.program.env.push(assignment(&value, words)?),
            Key::SetForAll => self.env.push(assignment(&value, words)?),
            Key::Export if text.starts_with('=') => return Err("expected NAME or NAME=VALUE".into()),
            Key::Export => {
                app.program.env.extend(export(&value));
                self.exported.extend(export(&value));
            }
            Key::Inherit | Key::InheritNothing => app.inherited = Some(names()),
            Key::InheritForAll | Key::InheritNothingForAll => self.inherited = names(),
            Key::InheritEverything => app.inherited = Some(Inherited::All),
            Key::BindTo
            | Key::MapBy
            | Key::RankBy
            | Key::PerSocket
            | Key::ByNode
            | Key::CpuSet
            | Key::CpusPerRank
            | Key::UseThreads
            | Key::NoOversubscribe => {
                self.placement.push((key, text));
                Policy::from_flags(&self.placement)?;
            }
            Key::ReportBindings => self.report_bindings = true,
            Key::Label => self.routes.label = Label::Pattern("[%r] ".into()),
            Key::LabelPattern => self.routes.label = Label::Pattern(text),
            Key::Tag => self.routes.label = Label::Tag,
            Key::OutputFile => self.routes.patterns[0] = Some(text),
            Key::ErrorFile => self.routes.patterns[1] = Some(text),
            Key::OutputFolder => self.routes.apply_options(&format!("dir={text}"))?,
            Key::OutputOptions => text.split(',').try_for_each(|option| self.routes.apply_options(option))?,
            Key::Merge => self.routes.merge = true,
            Key::Stdin => {
                self.readers = readers(&text).ok_or(format!("\"{text}\" is not a list of ranks, all or none"))?
            }
            Key::Timeout => self.timeout = time_limit(&text)?,
            Key::FaultTolerance => {
                let is_on = ["ulfm", "mpi"].contains(&&*text).then_some(1).or(Kind::Switch.parse(&text));
                self.is_fault_tolerant = is_on.ok_or(format!("\"{text}\" is neither ulfm nor no"))? != 0;
                self.given.push(Key::KeepSurvivors);
            }
            Key::KeepSurvivors => self.is_fault_tolerant = true,
            Key::Check => self.env.push((tercet::config::CHECK.name.into(), "on".into())),
            Key::Profile => self.env.push((tercet::config::PROFILE.name.into(), "on".into())),
            Key::Debug => {
                let rank = text.parse().map_err(|_| format!("\"{text}\" is not a rank"))?;
                (self.debugged, self.readers) = (Some(rank), vec![rank..=rank]);
            }
            Key::Help => self.answer = Some(flags::help() + &parameters::help()),
            Key::Version => self.answer = Some(format!("mpiexec (Tercet) {}", tercet_launcher::install::VERSION)),
            Key::Ignored => {}
            Key::Unsupported => return Err("this would change the job, and is not supported".into()),
        }
        Ok(())
    }

    /// All of a program's variables; later ones win. What an outer launcher told mpiexec is left out.
    pub fn environment_of(&self, app: &App) -> Vec<(OsString, OsString)> {
        let is_wanted = |name: &OsString| match app.inherited.as_ref().unwrap_or(&self.inherited) {
            Inherited::All => ![&b"PMI_"[..], b"PMIX_"].iter().any(|start| name.as_bytes().starts_with(start)),
            Inherited::Only(names) => names.iter().any(|wanted| name == wanted.as_str()),
        };
        let given = self.env.iter().chain(&app.program.env).cloned();
        std::env::vars_os().filter(|(name, _)| is_wanted(name)).chain(given).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Options, String> {
        Options::parse(line.split(' ').map(OsString::from))
    }

    #[test]
    fn programs_keep_their_own_flags_and_arguments() {
        let options =
            parse("-genv A 1 --mca x y --np=2 -x B=b=c a -n 5 : -env C=3 -wdir /d --abi openmpi -- -b").unwrap();
        let [first, second] = &options.apps[..] else { panic!("{:?}", options.apps) };
        assert_eq!(options.env, [("A".into(), "1".into())]);
        let (args, env) = (vec!["-n".into(), "5".into()], vec![("B".into(), "b=c".into())]);
        assert_eq!(first.program, Program { path: "a".into(), args, count: 2, env, ..Program::default() });
        let (wdir, env) = (Some("/d".into()), vec![("C".into(), "3".into())]);
        assert_eq!(second.program, Program { path: "-b".into(), wdir, env, ..Program::default() });
        assert_eq!((first.abi, second.abi), (None, Some(Abi::OpenMpi)));
    }

    #[test]
    fn a_parameter_stands_for_its_flag_and_yields_to_it() {
        for (line, bind_to) in [
            ("--mca hwloc_base_binding_policy none a", "none"),
            ("--bind-to numa --mca hwloc_base_binding_policy none a", "numa"),
            ("-genv I_MPI_PIN_PROCESSOR_LIST 4,0-1 a", "user:4,0,1"),
            ("-genv I_MPI_PIN_PROCESSOR_LIST 4 -genv I_MPI_PIN_DOMAIN cache2 -genv I_MPI_PIN enable a", "l2cache"),
            ("-genv I_MPI_PIN_DOMAIN 4 -genv I_MPI_PIN 0 a", "none"),
        ] {
            assert_eq!(parse(line).unwrap().placement, [(Key::BindTo, bind_to.into())], "{line}");
        }
    }

    #[test]
    fn bad_lines_name_the_flag_and_the_value() {
        for (line, complaint) in [
            ("-n 0 a", "-n: \"0\" is not a whole number above 0"),
            ("-n", "-n needs N"),
            ("-n 2", "no program is given"),
            ("-n 2 : a", "no program is given before"),
            ("a : -n 2", "no program is given"),
            ("--timeout soon a", "--timeout: \"soon\" is not a number of seconds"),
            ("--bind-to cor a", "--bind-to: \"cor\" is none of"),
            ("--with-ft a", "--with-ft: \"a\" is neither ulfm nor no"),
            ("-l=1 a", "-l takes no value"),
            ("-gpus-per-proc 1 a", "-gpus-per-proc: this would change the job"),
            ("-genv I_MPI_PIN_DOMAIN [f,f0] a", "I_MPI_PIN_DOMAIN: \"[f,f0]\" is none of"),
            ("-genv A", "-genv: expected NAME VALUE"),
        ] {
            assert!(parse(line).err().unwrap().starts_with(complaint), "{line}");
        }
    }
}
