//! Describing, packaging and deploying tierlink applications.
