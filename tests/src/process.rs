//! Child processes that cannot hang a test.

use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// How long anything may take by default: generous, since the machine may be heavily loaded.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// Runs a [`Command`] with its output captured and a deadline.
pub trait Run {
    /// Starts it in a process group of its own.
    fn start(&mut self) -> Running;

    /// Runs it to its end.
    #[track_caller]
    fn finish(&mut self) -> Finished {
        self.start().finish()
    }
}

impl Run for Command {
    fn start(&mut self) -> Running {
        self.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.spawn().unwrap_or_else(|error| panic!("cannot start {self:?}: {error}"));
        Running {
            stdout: Capture::of(child.stdout.take().expect("piped")),
            stderr: Capture::of(child.stderr.take().expect("piped")),
            child,
            started: Instant::now(),
            deadline: DEADLINE,
        }
    }
}

/// A process that is killed, with its group, when this is dropped.
pub struct Running {
    child: Child,
    stdout: Capture,
    stderr: Capture,
    started: Instant,
    deadline: Duration,
}

impl Running {
    /// Replaces [`DEADLINE`], counted from the start.
    pub fn within(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Its standard input, if the command asked for a pipe.
    pub fn stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().expect("standard input is piped")
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("the process is ours");
    }

    /// Waits until its standard output so far satisfies `ready`, and returns that.
    #[track_caller]
    pub fn stdout_when(&mut self, ready: impl Fn(&str) -> bool) -> String {
        self.wait_for_text(|this| &this.stdout, ready)
    }

    /// Waits until its standard error so far satisfies `ready`, and returns that.
    #[track_caller]
    pub fn stderr_when(&mut self, ready: impl Fn(&str) -> bool) -> String {
        self.wait_for_text(|this| &this.stderr, ready)
    }

    /// Waits until it has exited and its output has ended.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        loop {
            let exit = self.child.try_wait().expect("the process is ours");
            if let Some(exit) = exit.filter(|_| self.stdout.ended() && self.stderr.ended()) {
                return Finished {
                    status: exit.code().unwrap_or_else(|| 128 + exit.signal().unwrap_or_default()),
                    stdout: self.stdout.text(),
                    stderr: self.stderr.text(),
                    elapsed: self.started.elapsed(),
                };
            }
            self.pause();
        }
    }

    #[track_caller]
    fn wait_for_text(&self, stream: impl Fn(&Self) -> &Capture, ready: impl Fn(&str) -> bool) -> String {
        loop {
            let ended = stream(self).ended();
            let text = stream(self).text();
            if ready(&text) {
                return text;
            }
            assert!(!ended, "the output ended early\n{}", self.transcript());
            self.pause();
        }
    }

    #[track_caller]
    fn pause(&self) {
        assert!(self.started.elapsed() < self.deadline, "over {:?}\n{}", self.deadline, self.transcript());
        thread::sleep(Duration::from_millis(5));
    }

    fn transcript(&self) -> String {
        transcript(&self.stdout.text(), &self.stderr.text())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

/// What a process left behind.
#[derive(Debug)]
pub struct Finished {
    /// Its exit status, or 128 + the signal that killed it.
    pub status: i32,
    /// All of its standard output.
    pub stdout: String,
    /// All of its standard error.
    pub stderr: String,
    /// From start to exit.
    pub elapsed: Duration,
}

impl Finished {
    /// Asserts status 0.
    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// Asserts the exit status.
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "wrong status\n{}", transcript(&self.stdout, &self.stderr));
        self
    }

    /// Asserts that standard error contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?}\n{}", transcript(&self.stdout, &self.stderr));
        self
    }

    /// Standard output as one JSON value.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("not JSON: {error}\n{}", transcript(&self.stdout, &self.stderr)),
        }
    }

    /// The lines of standard output in alphabetical order, since ranks print in any order.
    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }
}

/// Waits, up to [`DEADLINE`], until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < DEADLINE, "it never happened that {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// Whether the process exists and is not a zombie.
pub fn is_alive(pid: u32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, state)| !state.starts_with(['Z', 'X']))
}

fn transcript(stdout: &str, stderr: &str) -> String {
    let tail = |text: &str| text[text.floor_char_boundary(text.len().saturating_sub(8000))..].to_owned();
    format!("--- stdout\n{}\n--- stderr\n{}", tail(stdout), tail(stderr))
}

/// A stream that a thread reads to its end, so that the writer never blocks.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn of(mut stream: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&bytes);
        let reader = thread::spawn(move || {
            let mut chunk = vec![0; 1 << 16];
            while let Ok(length @ 1..) = stream.read(&mut chunk) {
                sink.lock().expect("no holder panics").extend_from_slice(&chunk[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn ended(&self) -> bool {
        self.reader.is_finished()
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().expect("no holder panics")).into_owned()
    }
}
