//! Many connectors, shared among the workers of a cluster, and what a process serves over HTTP.
//!
//! ```text
//! group coordinator ── members ──▶ steward ── placements ─┐
//! REST API ── settings, pauses, restarts ─────────────────┴─▶ config topic ──▶ supervisor ──▶ runs
//!    ▲                                                                                         │
//!    └─────────────────────── status topic ◀── publisher ◀─────────────────────────────────────┘
//! ```
//!
//! Workers never call one another. Each part compares what is with what should be, so no event has
//! to arrive, or to arrive once. None of this guards the data: two runs of one connector are kept
//! apart by the pipeline's own fence.

mod api;
mod cluster;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
pub(crate) mod http;
mod lifecycle;
pub(crate) mod observe;

pub(crate) use api::VerifyRequest;
pub(crate) use cluster::proposal::Proposal;
pub(crate) use lifecycle::run;
