//! The tools, on traces that are written by hand so that every figure is known.

mod clocks;
mod exports;
mod files;
mod graphs;
mod intel;
mod parts;
mod placing;
mod replays;
mod schedules;
mod script;
mod summaries;
mod verdicts;
