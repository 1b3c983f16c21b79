//! What launcher and agent ask of the operating system. All `unsafe` code of this crate is here.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use rustix::fs::OFlags;
use rustix::process::{
    Resource, Rlimit, Signal, getpid, getppid, getrlimit, set_parent_process_death_signal, setrlimit,
};
use rustix::rand::{GetRandomFlags, getrandom};
use tierlink_control::sockets;

use crate::files::hex;
use crate::signals::WARNINGS;
use crate::{Error, Result};

/// Runs `work` on a runtime of its own, and does not wait for what it leaves blocked.
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(Error::limited("start an event loop"))?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    Ok(result)
}

/// This machine's name.
pub(crate) fn host_name() -> &'static str {
    static NAME: OnceLock<String> = OnceLock::new();
    NAME.get_or_init(|| rustix::system::uname().nodename().to_string_lossy().into_owned())
}

/// Whether `name` is this machine's, with or without its domain. No name is resolved: that can take seconds.
pub(crate) fn is_this_machine(name: &str) -> bool {
    let own = host_name();
    [own, own.split('.').next().unwrap_or(own), "localhost"].iter().any(|own| own.eq_ignore_ascii_case(name))
        || name.parse().is_ok_and(is_own_address)
}

/// Connecting a UDP socket sends nothing, but picks the source address, which is the same only for our own.
fn is_own_address(address: IpAddr) -> bool {
    let any: IpAddr =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let source =
        UdpSocket::bind((any, 0)).and_then(|socket| socket.connect((address, 1)).and(socket.local_addr()));
    source.is_ok_and(|source| source.ip() == address)
}

/// The cores that this process may use.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// 128 random bits in hexadecimal.
pub(crate) fn random_token() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(hex(&bytes))
}

/// Raises the soft limit on open files to the hard one, and returns the limit that this process began with.
pub(crate) fn raise_open_files() -> Rlimit {
    static ORIGINAL: OnceLock<Rlimit> = OnceLock::new();
    *ORIGINAL.get_or_init(|| {
        let original = getrlimit(Resource::Nofile);
        sockets::raise_open_file_limit(u64::MAX);
        original
    })
}

/// Whether this process ignores a signal, as it does SIGHUP under `nohup`.
pub(crate) fn ignores(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only fills in the present one.
    unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut present) == 0
            && present.sa_sigaction == libc::SIG_IGN
    }
}

pub(crate) fn ignore(signal: i32) {
    // SAFETY: this disposition runs no code of ours.
    unsafe { libc::signal(signal, libc::SIG_IGN) };
}

/// Lets this thread take a signal.
pub(crate) fn unblock(signal: i32) {
    change_mask(libc::SIG_UNBLOCK, Some(signal));
}

/// It is async-signal-safe.
fn change_mask(how: i32, signal: Option<i32>) {
    // SAFETY: the set is ours, and is initialised before it is used.
    unsafe {
        let mut set: libc::sigset_t = std::mem::zeroed();
        libc::sigemptyset(&raw mut set);
        if let Some(signal) = signal {
            libc::sigaddset(&raw mut set, signal);
        }
        libc::pthread_sigmask(how, &raw const set, std::ptr::null_mut());
    }
}

/// Stops this process, and returns when it is continued.
pub(crate) fn stop_self() {
    // SAFETY: the call takes no pointer, and this signal runs no code.
    unsafe { libc::raise(libc::SIGSTOP) };
}

/// Unlike dropping the file, this reports a write that NFS has found to fail only now; see close(2).
pub(crate) fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is ours, and is not used again.
    if unsafe { libc::close(file.into_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Opens the other end of a new pseudo-terminal.
pub(crate) fn open_terminal_peer(ours: &OwnedFd, flags: OFlags) -> io::Result<OwnedFd> {
    // SAFETY: neither call takes a pointer, and the second returns a new descriptor, which nothing else owns.
    unsafe {
        if libc::unlockpt(ours.as_raw_fd()) == 0
            && let theirs @ 0.. = libc::ioctl(ours.as_raw_fd(), libc::TIOCGPTPEER, flags.bits())
        {
            return Ok(OwnedFd::from_raw_fd(theirs));
        }
    }
    Err(io::Error::last_os_error())
}

pub(crate) fn bind_child(command: &mut Command, cpus: rustix::thread::CpuSet) {
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(rustix::thread::sched_setaffinity(None, &cpus)?)) };
}

/// What a child process is for. All but an agent die with the thread that starts them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// It may ask for a password, so it stays in the terminal's process group, but ignores the signals
    /// to that group: the launcher still needs it to pass them on.
    Prompter,
    /// A rank or `srun`: it leads a process group of its own, out of the terminal's reach.
    Background,
    /// Likewise, but it outlives its parent to clean up.
    Agent,
}

/// Sets a child up for its role, with the limit on open files that the user chose and no signal blocked.
pub(crate) fn configure_child(command: &mut Command, role: Role) {
    let open_files = raise_open_files();
    let parent = getpid();
    let on_interrupt = if role == Role::Prompter { libc::SIG_IGN } else { libc::SIG_DFL };
    if role != Role::Prompter {
        command.process_group(0);
    }
    let set_up = move || {
        setrlimit(Resource::Nofile, open_files)?;
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGTSTP].into_iter().chain(WARNINGS) {
            // SAFETY: neither disposition runs code of ours.
            unsafe { libc::signal(signal, on_interrupt) };
        }
        change_mask(libc::SIG_SETMASK, None);
        if role != Role::Agent {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            if getppid() != Some(parent) {
                return Err(io::ErrorKind::NotConnected.into());
            }
        }
        Ok(())
    };
    // SAFETY: the closure only makes async-signal-safe system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(set_up) };
}
