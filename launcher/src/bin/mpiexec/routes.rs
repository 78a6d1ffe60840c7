//! Where a rank's output goes, and with which label.

use std::path::PathBuf;

use tercet::platform::process;

use crate::process_table::Proc;

const STREAM_NAMES: [&str; 2] = ["stdout", "stderr"];

#[derive(Default)]
pub enum Label {
    #[default]
    None,
    Pattern(String),
    Tag,
}

#[derive(Default)]
pub struct Routes {
    pub label: Label,
    /// Files that take the place of standard output and standard error.
    pub patterns: [Option<String>; 2],
    pub merge: bool,
    /// Files that get a copy.
    copy_folder: Option<PathBuf>,
    copy_stem: Option<String>,
    only_copies: bool,
}

pub enum Target {
    /// mpiexec's own standard output (0) or error (1).
    Own(usize),
    File(PathBuf),
}

pub struct Route {
    pub label: String,
    pub targets: Vec<Target>,
}

fn expand(pattern: &str, proc: &Proc) -> String {
    let (mut text, mut letters) = (String::new(), pattern.chars());
    while let Some(letter) = letters.next() {
        match (letter == '%').then(|| letters.next()).flatten() {
            None => text.push(letter),
            Some('r') => text += &proc.rank.to_string(),
            Some('g') => text += &proc.world.to_string(),
            Some('h') if proc.host.is_some() => text += &proc.host_name,
            Some('h') => text += &process::host_name(),
            Some('p') => text += &proc.host.map_or(0, |host| host + 1).to_string(),
            Some('%') => text.push('%'),
            Some(other) => text.extend(['%', other]),
        }
    }
    text
}

impl Routes {
    /// One directive of Open MPI's `--output`, with its qualifiers.
    pub fn apply_options(&mut self, mut option: &str) -> Result<(), String> {
        while let Some((rest, qualifier)) = option.rsplit_once(':') {
            match qualifier.to_ascii_lowercase().as_str() {
                "nocopy" => self.only_copies = true,
                "copy" | "raw" => {}
                _ => break,
            }
            option = rest;
        }
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        match (name.to_ascii_lowercase().as_str(), value) {
            ("tag" | "tag-detailed" | "tag-fullname", "") => self.label = Label::Tag,
            ("merge" | "merge-stderr-to-stdout", "") => self.merge = true,
            ("dir" | "directory", folder) if !folder.is_empty() => self.copy_folder = Some(folder.into()),
            ("file" | "filename", stem) if !stem.is_empty() => self.copy_stem = Some(stem.into()),
            _ => return Err(format!("\"{option}\" is none of tag, merge-stderr-to-stdout, dir=DIR, file=FILE")),
        }
        Ok(())
    }

    /// `stream` is 0 for standard output and 1 for standard error.
    pub fn route(&self, stream: usize, proc: &Proc) -> Route {
        let (job, rank, name) = (proc.world + 1, proc.rank, STREAM_NAMES[stream]);
        let label = match &self.label {
            Label::None => String::new(),
            Label::Pattern(pattern) => expand(pattern, proc),
            Label::Tag => format!("[{job},{rank}]<{name}>:"),
        };
        let in_folder = self.copy_folder.iter().map(|folder| folder.join(format!("{job}/rank.{rank}/{name}")));
        let by_stem = self.copy_stem.iter().map(|stem| format!("{stem}.{job}.{rank}.{}", &name[3..]).into());
        let mut targets: Vec<Target> = in_folder.chain(by_stem).map(Target::File).collect();
        match &self.patterns[stream] {
            Some(pattern) => targets.insert(0, Target::File(expand(pattern, proc).into())),
            None if self.only_copies && !targets.is_empty() => {}
            None => targets.insert(0, Target::Own(stream)),
        }
        Route { label, targets }
    }
}
