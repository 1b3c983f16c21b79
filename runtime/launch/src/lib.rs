//! Starting and supervising the ranks of a tierlink job.
