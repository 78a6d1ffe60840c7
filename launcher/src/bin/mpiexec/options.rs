//! The command line.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tercet::boot::Program;
use tercet::boot::abi::Abi;

use crate::flags::{self, Key, positive};
use crate::hosts::Host;
use crate::placement::Policy;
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
}

#[derive(Default)]
pub struct Options {
    pub apps: Vec<App>,
    env: Vec<(OsString, OsString)>,
    inherited: Inherited,
    /// Flags and their values.
    pub placement: Vec<(String, String)>,
    pub remote_shell: RemoteShell,
    pub report_bindings: bool,
    pub routes: Routes,
    pub stdin_rank: Option<u32>,
    pub timeout: Option<Duration>,
    pub universe_size: Option<u32>,
    /// Printed instead of running anything.
    pub answer: Option<String>,
    pub per_node: Option<u32>,
    pub default_hosts: Option<Vec<Host>>,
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
        let mut options = Self { stdin_rank: Some(0), ..Self::default() };
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        if let Some(seconds) = variable("MPIEXEC_TIMEOUT") {
            options.timeout = time_limit(&seconds).map_err(|why| format!("MPIEXEC_TIMEOUT: {why}"))?;
        }
        options.universe_size = variable("MPIEXEC_UNIVERSE_SIZE").and_then(|size| positive(&size).ok());
        options.read(arguments.into_iter().collect())?;
        Policy::from_flags(&options.placement)?;
        if options.answer.is_none() && options.apps[0].hosts.is_none() {
            options.default_hosts = hosts::from_environment()?;
        }
        Ok(options)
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
                let value =
                    if flag.values.is_empty() { Some(OsString::new()) } else { attached.or_else(|| words.pop_front()) };
                let value = value.ok_or_else(|| format!("{name} needs {}", flag.values))?;
                self.apply(&name, flag.key, value, &mut app, &mut words).map_err(|why| format!("{name}: {why}"))?;
            }
        }
        if self.answer.is_none() && (self.apps.is_empty() || app.program.count > 0) {
            return Err("no program is given; try mpiexec -n 2 ./program, or --help".into());
        }
        Ok(())
    }

    fn apply(&mut self, flag: &str, key: Key, value: OsString, app: &mut App, words: &mut Words) -> Result<(), String> {
        let text = value.to_string_lossy().into_owned();
        let names = || Inherited::Only(text.split(',').map(|name| name.trim().into()).collect());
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
            Key::HostFile => app.hosts = Some(hosts::read_file(value.as_ref())?),
            Key::Launcher => self.remote_shell.kind = Some(text.parse()?),
            Key::LauncherProgram => self.remote_shell.program = Some(text),
            Key::Tuning => {
                let value = words.pop_front().ok_or("expected NAME VALUE")?;
                if ["plm_rsh_agent", "plm_ssh_agent"].contains(&text.as_str()) {
                    self.remote_shell.program = Some(value.to_string_lossy().into_owned());
                }
            }
            Key::Set => app.program.env.push(assignment(&value, words)?),
            Key::SetForAll => self.env.push(assignment(&value, words)?),
            Key::Export if text.contains('=') => app.program.env.push(assignment(&value, words)?),
            Key::Export => app.program.env.extend(std::env::vars_os().filter(|(name, _)| *name == value)),
            Key::Inherit | Key::InheritNothing => app.inherited = Some(names()),
            Key::InheritForAll | Key::InheritNothingForAll => self.inherited = names(),
            Key::InheritEverything => app.inherited = Some(Inherited::All),
            Key::BindTo
            | Key::MapBy
            | Key::PerSocket
            | Key::ByNode
            | Key::CpuSet
            | Key::CpusPerRank
            | Key::UseThreads
            | Key::NoOversubscribe => self.placement.push((flag.into(), text)),
            Key::ReportBindings => self.report_bindings = true,
            Key::Label => self.routes.label = Label::Pattern("[%r] ".into()),
            Key::LabelPattern => self.routes.label = Label::Pattern(text),
            Key::Tag => self.routes.label = Label::Tag,
            Key::OutputFile => self.routes.patterns[0] = Some(text),
            Key::ErrorFile => self.routes.patterns[1] = Some(text),
            Key::OutputFolder => self.routes.apply_options(&format!("dir={text}"))?,
            Key::OutputOptions => text.split(',').try_for_each(|option| self.routes.apply_options(option))?,
            Key::Merge => self.routes.merge = true,
            Key::Stdin if text == "none" => self.stdin_rank = None,
            Key::Stdin => {
                self.stdin_rank = Some(text.parse().map_err(|_| format!("\"{text}\" is not one rank or none"))?)
            }
            Key::Timeout => self.timeout = time_limit(&text)?,
            Key::Check => self.env.push((tercet::config::CHECK.name.into(), "on".into())),
            Key::Profile => self.env.push((tercet::config::PROFILE.name.into(), "on".into())),
            Key::Help => self.answer = Some(flags::help()),
            Key::Version => self.answer = Some(format!("mpiexec (Tercet) {}", tercet_launcher::install::VERSION)),
            Key::Ignored => {}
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
    fn bad_lines_name_the_flag_and_the_value() {
        for (line, complaint) in [
            ("-n 0 a", "-n: \"0\" is not a whole number above 0"),
            ("-n", "-n needs N"),
            ("-n 2", "no program is given"),
            ("-n 2 : a", "no program is given before"),
            ("a : -n 2", "no program is given"),
            ("--timeout soon a", "--timeout: \"soon\" is not a number of seconds"),
            ("--bind-to cor a", "--bind-to: \"cor\" is none of"),
            ("-l=1 a", "-l takes no value"),
            ("-genv A", "-genv: expected NAME VALUE"),
        ] {
            assert!(parse(line).err().unwrap().starts_with(complaint), "{line}");
        }
    }
}
