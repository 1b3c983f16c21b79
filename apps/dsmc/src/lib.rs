//! Direct simulation Monte Carlo of channel flow, and a task farm that survives losses.
