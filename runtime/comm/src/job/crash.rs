//! Printing a backtrace when a rank dies of a fault such as SIGSEGV.
//!
//! A signal for which the program has a handler is left alone. Rust's runtime has one too, which reports a stack
//! overflow and for any other fault restores the default action. That one is called first, and ours follows if it
//! gives up.
//!
//! After an overflow no handler can run on the thread's own stack, so the thread that joins the job gets a spare one.

#![allow(unsafe_code)]

use std::backtrace::Backtrace;
use std::ffi::{c_int, c_void};
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{mem, ptr};

use libc::{SA_ONSTACK, SA_SIGINFO, SIG_DFL, siginfo_t};

const FAULTS: [(c_int, &str); 4] = [
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGFPE, "SIGFPE"),
];

/// The seconds that finding the frames' names may take. It never ends if the fault has left the allocator locked.
const TIME_FOR_NAMES: u32 = 15;

/// Enough for reading debugging information. It takes no memory until it is used.
const SPARE_STACK: usize = 1 << 20;

/// A runaway recursion has many thousands of frames. Each takes one line or two.
const MOST_LINES: usize = 256;

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

static RANK: OnceLock<usize> = OnceLock::new();
static SPARE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
static RUSTS_HANDLER: OnceLock<Handler> = OnceLock::new();

pub(super) fn report_crashes(rank: usize) {
    if RANK.set(rank).is_err() {
        return;
    }
    let has_rusts_handler = find_rusts_handler().is_some_and(|handler| RUSTS_HANDLER.set(handler).is_ok());
    for (signal, _) in FAULTS {
        let is_default = action_of(signal).sa_sigaction == SIG_DFL;
        if signal == libc::SIGSEGV && (is_default || has_rusts_handler) {
            provide_spare_stack();
        }
        if matches!(signal, libc::SIGSEGV | libc::SIGBUS) && (is_default || has_rusts_handler) {
            set_action(signal, Some(on_memory_fault), SA_ONSTACK);
        } else if is_default {
            set_action(signal, Some(report), 0);
        }
    }
}

fn provide_spare_stack() {
    let stack = mem::ManuallyDrop::new(Vec::<u8>::with_capacity(SPARE_STACK)).as_mut_ptr().cast();
    SPARE.store(stack, Ordering::Relaxed);
    // SAFETY: the memory is never freed, and nothing else uses it.
    unsafe {
        libc::sigaltstack(&libc::stack_t { ss_sp: stack, ss_flags: 0, ss_size: SPARE_STACK }, ptr::null_mut())
    };
}

fn is_on_spare_stack() -> bool {
    // SAFETY: all zeros are a valid `stack_t`, and with no new stack the call only fills in the present one.
    let present = unsafe {
        let mut present: libc::stack_t = mem::zeroed();
        libc::sigaltstack(ptr::null(), &raw mut present);
        present
    };
    present.ss_flags & libc::SS_ONSTACK != 0 && present.ss_sp == SPARE.load(Ordering::Relaxed)
}

/// Rust's handler cannot be named. It serves both signals on the alternate stack, and is in the same file as this code.
/// A program's own handler that looks the same still runs first, and has the last word.
fn find_rusts_handler() -> Option<Handler> {
    let [segv, bus] = [libc::SIGSEGV, libc::SIGBUS].map(action_of);
    let has_its_flags = |action: libc::sigaction| {
        let chosen = SA_SIGINFO | SA_ONSTACK | libc::SA_RESETHAND | libc::SA_NODEFER | libc::SA_RESTART;
        action.sa_flags & chosen == SA_SIGINFO | SA_ONSTACK
    };
    let is_it = segv.sa_sigaction > libc::SIG_IGN
        && segv.sa_sigaction == bus.sa_sigaction
        && has_its_flags(segv)
        && has_its_flags(bus)
        && file_of(segv.sa_sigaction as *const c_void) == file_of(report as *const c_void);
    // SAFETY: with `SA_SIGINFO`, the field holds a function of this type.
    is_it.then(|| unsafe { mem::transmute::<usize, Handler>(segv.sa_sigaction) })
}

/// Where the executable or library that holds `code` is loaded.
fn file_of(code: *const c_void) -> *mut c_void {
    // SAFETY: all zeros are a valid `Dl_info`, which the call only fills in. It does not read at `code`.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        libc::dladdr(code, &raw mut info);
        info.dli_fbase
    }
}

/// The alternate stack of any other thread is too small for a backtrace. So the signal is made to come again, on a stack
/// that has room.
extern "C" fn on_memory_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let has_room = is_on_spare_stack();
    if let Some(handler) = RUSTS_HANDLER.get() {
        // It aborts if it finds an overflow.
        let reports_abort = has_room && action_of(libc::SIGABRT).sa_sigaction == SIG_DFL;
        if reports_abort {
            set_action(libc::SIGABRT, Some(report), 0);
        }
        handler(signal, info, context);
        if reports_abort {
            set_action(libc::SIGABRT, None, 0);
        }
        if action_of(signal).sa_sigaction != SIG_DFL {
            return;
        }
    }
    set_action(signal, Some(report), if has_room { SA_ONSTACK } else { 0 });
    raise(signal);
}

/// The signal is blocked while this runs, so another fault here ends the process with the same status.
extern "C" fn report(signal: c_int, _: *mut siginfo_t, _: *mut c_void) {
    let name = FAULTS.iter().find(|(number, _)| *number == signal).map_or("SIGABRT", |(_, name)| name);
    let mut line = io::Cursor::new([0; 80]);
    let _ = writeln!(line, "rank {} crashed with {name}:", RANK.get().copied().unwrap_or_default());
    print(&line.get_ref()[..line.position() as usize]);
    if !print_named_frames() {
        print_addresses();
    }
    set_action(signal, None, 0);
    raise(signal);
}

/// Naming frames allocates, which is not safe in a handler. A child process does it, so that the rank's status and
/// core file stay right whatever happens to it. Returns whether every frame has got a name.
fn print_named_frames() -> bool {
    // `fork` itself would take the allocator's locks.
    // SAFETY: without `CLONE_VM` and a stack, this is a plain fork. The child ends with `_exit`.
    let child =
        unsafe { libc::syscall(libc::SYS_clone, libc::SIGCHLD as usize, 0usize, 0usize, 0usize, 0usize) };
    if child == 0 {
        for signal in FAULTS.map(|(signal, _)| signal).into_iter().chain([libc::SIGALRM]) {
            set_action(signal, None, 0);
        }
        // SAFETY: the set is ours and empty, and the other call takes no pointer.
        unsafe {
            libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut());
            libc::alarm(TIME_FOR_NAMES);
        }
        let frames = Backtrace::force_capture().to_string();
        let mut lines = frames.split_inclusive('\n');
        let frames: String = lines.by_ref().take(MOST_LINES).collect();
        print(frames.as_bytes());
        if lines.next().is_some() {
            print(b"      ...\n");
        }
        // A stripped file has no names.
        let is_partial = frames.contains(": <unknown>");
        // SAFETY: it takes no pointer, and runs none of the program's exit handlers.
        unsafe { libc::_exit(is_partial.into()) };
    }
    let child = rustix::process::Pid::from_raw(child.max(0) as i32);
    let wait = || rustix::process::waitpid(child, rustix::process::WaitOptions::empty());
    child.is_some()
        && matches!(rustix::io::retry_on_intr(wait), Ok(Some((_, status))) if status.exit_status() == Some(0))
}

/// Each frame's file and offset, for `addr2line`.
fn print_addresses() {
    #[cfg(target_env = "gnu")]
    {
        let mut frames = [ptr::null_mut(); 64];
        // SAFETY: the first call writes at most the given number of frames, and the second reads those.
        unsafe {
            let count = libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int);
            libc::backtrace_symbols_fd(frames.as_ptr(), count, libc::STDERR_FILENO);
        }
    }
}

/// Without the lock of `io::stderr`, which the thread may hold.
fn print(mut text: &[u8]) {
    while let Ok(length @ 1..) = rustix::io::write(rustix::stdio::stderr(), text) {
        text = &text[length..];
    }
}

/// In its own handler, the signal waits until that returns.
fn raise(signal: c_int) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::raise(signal) };
}

fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only fills in the present one.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut action);
        action
    }
}

/// No handler means the default action.
fn set_action(signal: c_int, handler: Option<Handler>, flags: c_int) {
    // SAFETY: all zeros are a valid `sigaction`, and the handler has the type that `SA_SIGINFO` asks for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler.map_or(SIG_DFL, |handler| handler as usize);
        action.sa_flags = SA_SIGINFO | flags;
        libc::sigaction(signal, &raw const action, ptr::null_mut());
    }
}
