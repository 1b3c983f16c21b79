//! From a tierlink trace to a task graph, a schedule and a placement.
