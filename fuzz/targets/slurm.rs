//! What Slurm says of an allocation: its nodes, their tasks, and then the output of `scontrol show topology`.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let [nodes, tasks, switches] = text.splitn(3, '\n').collect::<Vec<_>>()[..] {
        let _ = tierlink_launch::slurm::describe_for_fuzzing(nodes, tasks, switches);
    }
});
