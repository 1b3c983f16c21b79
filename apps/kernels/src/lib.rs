//! Small self-verifying parallel programs to trace and place.
