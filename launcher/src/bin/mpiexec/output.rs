//! Carries the ranks' output to its targets in whole lines, without ever blocking on a slow reader.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fs::{self, File};
use std::io::{self, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tercet::error::Error;
use tercet::platform::poll::{self, PollSet};

use crate::routes::{Route, Target};

/// An unfinished line is shown after this long: it may be a prompt.
const PROMPT_DELAY: Duration = Duration::from_millis(50);
/// Other ranks' lines wait this long for it to be finished; then it is broken.
const PATIENCE: Duration = Duration::from_secs(5);
const PATIENCE_AT_A_TERMINAL: Duration = Duration::from_secs(1);
/// A line that has been shown in this many pieces is a progress bar, as is one that is redrawn. Nobody waits for those.
const PIECES_OF_A_BAR: u32 = 10;
const READ_BYTES: usize = 64 << 10;
/// With this much waiting, a rank is no longer read, so that it waits instead.
const BACKLOG_BYTES: usize = 1 << 20;

struct OpenLine {
    proc: usize,
    may_go_on: bool,
}

struct Sink {
    file: File,
    identity: (u64, u64),
    is_regular: bool,
    patience: Duration,
    queue: VecDeque<u8>,
    open_line: Option<OpenLine>,
    failure: Option<io::Error>,
}

impl Sink {
    fn new(file: File) -> io::Result<Self> {
        let facts = file.metadata()?;
        let patience = if file.is_terminal() { PATIENCE_AT_A_TERMINAL } else { PATIENCE };
        let (identity, is_regular) = ((facts.dev(), facts.ino()), facts.is_file());
        Ok(Self { file, identity, is_regular, patience, queue: VecDeque::new(), open_line: None, failure: None })
    }

    fn put(&mut self, proc: usize, label: &str, text: &[u8]) {
        if self.open_line.take_if(|line| line.proc != proc).is_some() {
            self.queue.push_back(b'\n');
        }
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            if self.open_line.is_none() {
                self.queue.extend(label.as_bytes());
            }
            self.queue.extend(line);
            self.open_line = (!line.ends_with(b"\n")).then_some(OpenLine { proc, may_go_on: true });
        }
    }

    /// A pipe that is ready takes PIPE_BUF bytes without blocking.
    fn write_what_fits(&mut self) {
        while self.failure.is_none() && !self.queue.is_empty() && (self.is_regular || poll::is_writable(&self.file)) {
            let ready = self.queue.as_slices().0;
            let mut piece = &ready[..if self.is_regular { ready.len() } else { ready.len().min(libc::PIPE_BUF) }];
            if let Some(last) = piece.iter().rposition(|&byte| byte == b'\n') {
                piece = &piece[..=last];
            }
            match self.file.write(piece) {
                Ok(written) => drop(self.queue.drain(..written)),
                Err(cause) if matches!(cause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => return,
                Err(cause) => self.failure = Some(cause),
            }
        }
        if self.failure.is_some() {
            self.queue.clear();
        }
    }
}

struct Stream {
    pipe: Option<PipeReader>,
    /// Which stream of a rank on another host this is, while it is open.
    fed: Option<usize>,
    proc: usize,
    label: String,
    /// Only the first may be shared with other ranks.
    sinks: Vec<usize>,
    pending: Vec<u8>,
    pending_since: Instant,
    /// In how many its unfinished line has been shown.
    pieces: u32,
}

impl Stream {
    fn is_open(&self) -> bool {
        self.pipe.is_some() || self.fed.is_some()
    }

    fn add(&mut self, bytes: &[u8]) {
        if self.pending.is_empty() {
            self.pending_since = Instant::now();
        }
        self.pending.extend_from_slice(bytes);
    }

    fn has_space(&self, sinks: &[Sink]) -> bool {
        self.pending.len().max(sinks[self.sinks[0]].queue.len()) < BACKLOG_BYTES
    }

    /// When the pending bytes go out even if they are no whole line, or break another rank's.
    fn due(&self, sink: &Sink) -> Instant {
        self.pending_since + if self.must_yield(sink) { sink.patience } else { PROMPT_DELAY }
    }

    fn must_yield(&self, sink: &Sink) -> bool {
        sink.open_line.as_ref().is_some_and(|line| line.may_go_on && line.proc != self.proc)
    }

    /// Returns whether anything moved.
    fn advance(&mut self, sinks: &mut [Sink], now: Instant) -> bool {
        let sink = &sinks[self.sinks[0]];
        let is_due = now >= self.due(sink);
        if self.must_yield(sink) && !is_due {
            return false;
        }
        let length = match self.pending.iter().rposition(|&byte| byte == b'\n') {
            Some(last) if self.is_open() => last + 1,
            None if self.is_open() && !is_due && self.pending.len() < READ_BYTES => 0,
            _ => self.pending.len(),
        };
        if length > 0 {
            self.sinks.iter().for_each(|&sink| sinks[sink].put(self.proc, &self.label, &self.pending[..length]));
            self.pieces = match &self.pending[..length] {
                [.., b'\n'] => 0,
                piece if piece.contains(&b'\r') => PIECES_OF_A_BAR,
                _ => self.pieces.saturating_add((length < READ_BYTES).into()),
            };
            self.pending.drain(..length);
            self.pending_since = now;
        }
        let own_line = sinks[self.sinks[0]].open_line.as_mut().filter(|line| line.proc == self.proc);
        let may_be_broken = !self.is_open() || self.pieces >= PIECES_OF_A_BAR;
        let was_released = own_line.is_some_and(|line| may_be_broken && std::mem::take(&mut line.may_go_on));
        length > 0 || was_released
    }
}

#[derive(Clone, Copy)]
pub enum Ready {
    Stream(usize),
    Sink,
}

#[derive(Default)]
pub struct Output {
    sinks: Vec<Sink>,
    own: [usize; 2],
    files: HashMap<PathBuf, usize>,
    identities: HashMap<(u64, u64), usize>,
    streams: Vec<Stream>,
    /// Those of other hosts that have nothing pending, by rank and stream. They cost a turn nothing.
    idle: BTreeMap<(usize, usize), Stream>,
    /// Where the rest of those are in `streams`.
    busy: HashMap<(usize, usize), usize>,
}

/// mpiexec's own messages come from this index, which no rank has.
const LAUNCHER: usize = usize::MAX;
const FIRST_HELPER: usize = usize::MAX / 2;

/// An index for the complaints of a host's remote shell.
pub fn helper_proc(host: usize) -> usize {
    FIRST_HELPER + host
}

impl Output {
    pub fn new() -> io::Result<Self> {
        let mut output = Self::default();
        output.own[0] = output.add_sink(io::stdout().as_fd().try_clone_to_owned()?.into())?;
        output.own[1] = output.add_sink(io::stderr().as_fd().try_clone_to_owned()?.into())?;
        Ok(output)
    }

    /// Two ways to one file share a sink, or their lines would mix.
    fn add_sink(&mut self, file: File) -> io::Result<usize> {
        let sink = Sink::new(file)?;
        Ok(*self.identities.entry(sink.identity).or_insert_with(|| {
            self.sinks.push(sink);
            self.sinks.len() - 1
        }))
    }

    fn sink_for(&mut self, target: Target) -> Result<usize, Error> {
        let path = match target {
            Target::Own(stream) => return Ok(self.own[stream]),
            Target::File(path) => path,
        };
        if let Some(&sink) = self.files.get(&path) {
            return Ok(sink);
        }
        let file = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(&path));
        let sink = file.and_then(|file| self.add_sink(file));
        let sink = sink.map_err(|cause| Error::from_os(format_args!("write {}", path.display()), &cause))?;
        self.files.insert(path, sink);
        Ok(sink)
    }

    fn stream(
        &mut self, proc: usize, route: Route, pipe: Option<PipeReader>, fed: Option<usize>,
    ) -> Result<Stream, Error> {
        let sinks = route.targets.into_iter().map(|target| self.sink_for(target)).collect::<Result<_, _>>()?;
        let (label, pending_since) = (route.label, Instant::now());
        Ok(Stream { pipe, fed, proc, label, sinks, pending: Vec::new(), pending_since, pieces: 0 })
    }

    /// The end of a pipe for a rank to write to.
    pub fn open(&mut self, proc: usize, route: Route) -> Result<PipeWriter, Error> {
        let (reader, writer) = io::pipe().map_err(|cause| Error::from_os("make a pipe", &cause))?;
        self.stream(proc, route, Some(reader), None).map(|stream| self.streams.push(stream)).map(|()| writer)
    }

    /// For a rank on another host, whose output comes through `feed`.
    pub fn open_fed(&mut self, proc: usize, stream: usize, route: Route) -> Result<(), Error> {
        self.stream(proc, route, None, Some(stream)).map(|fed| drop(self.idle.insert((proc, stream), fed)))
    }

    /// `None` ends the stream. Returns whether it is still wanted.
    pub fn feed(&mut self, proc: usize, stream: usize, bytes: Option<&[u8]>) -> bool {
        if let Some(idle) = self.idle.remove(&(proc, stream)) {
            self.busy.insert((proc, stream), self.streams.len());
            self.streams.push(idle);
        }
        let Some(stream) = self.busy.get(&(proc, stream)).map(|&index| &mut self.streams[index]) else { return false };
        match bytes {
            Some(bytes) => stream.add(bytes),
            None => stream.fed = None,
        }
        true
    }

    pub fn is_backed_up(&self) -> bool {
        self.sinks.iter().any(|sink| sink.queue.len() >= BACKLOG_BYTES)
            || self.streams.iter().any(|stream| stream.fed.is_some() && !stream.has_space(&self.sinks))
    }

    pub fn say(&mut self, message: &str) {
        self.sinks[self.own[1]].put(LAUNCHER, "mpiexec: ", format!("{message}\n").as_bytes());
    }

    pub fn register<T>(&self, poll_set: &mut PollSet<T>, event: impl Fn(Ready) -> T) {
        for (index, stream) in self.streams.iter().enumerate() {
            if let Some(pipe) = stream.pipe.as_ref().filter(|_| stream.has_space(&self.sinks)) {
                poll_set.readable(pipe, event(Ready::Stream(index)));
            }
        }
        for sink in self.sinks.iter().filter(|sink| !sink.queue.is_empty()) {
            poll_set.writable(&sink.file, event(Ready::Sink));
        }
    }

    pub fn serve(&mut self, ready: Ready) {
        let Ready::Stream(index) = ready else { return };
        let stream = &mut self.streams[index];
        let Some(pipe) = &mut stream.pipe else { return };
        let mut piece = [0; READ_BYTES];
        match pipe.read(&mut piece) {
            Ok(length @ 1..) => stream.add(&piece[..length]),
            _ => stream.pipe = None,
        }
    }

    /// Moves on all that may go. Indices in [`Ready`] are valid until this is called.
    pub fn advance(&mut self) {
        let now = Instant::now();
        while self.streams.iter_mut().fold(false, |moved, stream| stream.advance(&mut self.sinks, now) | moved) {}
        self.sinks.iter_mut().for_each(Sink::write_what_fits);
        // When the reader is gone, closing the pipe tells the rank, as in any pipeline.
        let is_cut = |sink: &Sink| sink.failure.as_ref().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe);
        self.streams
            .retain(|stream| (stream.is_open() || !stream.pending.is_empty()) && !is_cut(&self.sinks[stream.sinks[0]]));
        let idle = self.streams.extract_if(.., |stream| stream.fed.is_some() && stream.pending.is_empty());
        self.idle.extend(
            idle.filter_map(|stream| Some(((stream.proc, stream.fed?), Stream { pending: Vec::new(), ..stream }))),
        );
        self.busy = self.streams.iter().zip(0..).filter_map(|(it, index)| Some(((it.proc, it.fed?), index))).collect();
    }

    pub fn deadline(&self) -> Option<Instant> {
        let waiting = self.streams.iter().filter(|stream| !stream.pending.is_empty());
        waiting.map(|stream| stream.due(&self.sinks[stream.sinks[0]])).min()
    }

    /// Takes what the pipes hold now.
    fn catch_up(&mut self) {
        for index in 0..self.streams.len() {
            for _ in 0..BACKLOG_BYTES / READ_BYTES {
                let stream = &self.streams[index];
                if !stream.pipe.as_ref().is_some_and(poll::is_readable) {
                    break;
                }
                self.serve(Ready::Stream(index));
            }
        }
        self.advance();
    }

    pub fn has_writers(&self) -> bool {
        self.streams
            .iter()
            .chain(self.idle.values().next())
            .any(|stream| stream.is_open() && stream.proc < FIRST_HELPER)
    }

    /// Stops listening to processes that outlive their ranks.
    pub fn close(&mut self) {
        self.catch_up();
        self.streams.extend(std::mem::take(&mut self.idle).into_values());
        self.streams.iter_mut().for_each(|stream| (stream.pipe, stream.fed) = (None, None));
        self.advance();
    }

    pub fn is_written(&self) -> bool {
        self.sinks.iter().all(|sink| sink.queue.is_empty())
    }

    /// Why output was lost, unless its reader simply left.
    pub fn failure(&self) -> Option<&io::Error> {
        self.sinks
            .iter()
            .filter_map(|sink| sink.failure.as_ref())
            .find(|cause| cause.kind() != io::ErrorKind::BrokenPipe)
    }
}
