//! The agent alone, for jobs that need no other part of the `tierlink` command on their nodes.
//!
//! Stable Cargo cannot build one crate's executable for another to include, but it does build a dependency's shared
//! library. So this is one, and its build script has it linked as an executable. Where the linker makes a library all the
//! same, the launcher sees that, and sends the whole command.

#[allow(unsafe_code, reason = "the linker needs the name, which nothing else has")]
#[unsafe(no_mangle)]
extern "C" fn tierlink_agent_main() -> std::ffi::c_int {
    tierlink_launch::small_agent::main()
}
