//! The collective that a name stands for: an operation's own, or that of a Rust or MPI call in a trace.

use std::str::FromStr;

use tierlink_collectives::Operation;
use tierlink_topology::text::suggestion;

/// The words in a call's name that do not change its operation.
const FORMS: [&str; 9] = ["mpi", "start", "async", "into", "value", "varied", "block", "init", "c"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Named {
    pub operation: Operation,
    pub has_varied_blocks: bool,
}

impl FromStr for Named {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let lower = name.to_ascii_lowercase();
        let words = Vec::from_iter(lower.split(['_', '-']));
        let stem = Vec::from_iter(words.iter().copied().filter(|word| !FORMS.contains(word))).join("-");
        // MPI has an `i` before a call that does not block, and a `v` or `w` after one whose blocks vary.
        let blocking = stem.strip_prefix('i').unwrap_or(&stem);
        let even = blocking.strip_suffix(['v', 'w']);
        let operation = Operation::named(even.unwrap_or(blocking)).ok_or_else(|| {
            format!(
                "no such operation{}",
                suggestion(name, Operation::ALL.iter().copied().map(Operation::name))
            )
        })?;
        let has_varied_blocks = even.is_some() || words.contains(&"varied");
        match operation {
            Operation::Gather | Operation::Scatter | Operation::Allgather | Operation::Alltoall => {}
            _ if has_varied_blocks => return Err(format!("{operation} has no form with varied blocks")),
            _ => {}
        }
        Ok(Self { operation, has_varied_blocks })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_calls_of_a_trace_name_their_operations() {
        for (name, operation, has_varied_blocks) in [
            ("reduce-scatter", Operation::ReduceScatter, false),
            ("start_exclusive_scan_into", Operation::ExclusiveScan, false),
            ("alltoall_varied", Operation::Alltoall, true),
            ("MPI_Ibcast", Operation::Broadcast, false),
            ("MPI_Allgatherv_c", Operation::Allgather, true),
        ] {
            assert_eq!(name.parse(), Ok(Named { operation, has_varied_blocks }));
        }
        assert!("MPI_Send".parse::<Named>().is_err() && "barrierv".parse::<Named>().is_err());
    }
}
