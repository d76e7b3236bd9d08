//! Many connectors, shared among the workers of a cluster, and what a process serves over HTTP.
//!
//! ```text
//! group coordinator ─ members ─▶ rebalancer ─ placements ─┐
//! REST API ── settings, pauses, restarts ─────────────────┴─▶ config topic ──▶ supervisor ──▶ runs
//!    ▲                                                                                         │
//!    └─────────────────────── status topic ◀── publisher ◀─────────────────────────────────────┘
//! ```
//!
//! Workers never call one another. Each thread reconciles the actual state with the stored one, so
//! a lost or repeated event does no harm. Exactly-once delivery does not rest on any of this: two
//! runs of one connector are kept apart by the pipeline's own fence.

mod api;
mod cluster;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
pub(crate) mod http;
mod lifecycle;
pub(crate) mod observe;

pub(crate) use api::{Call, Frame};
pub(crate) use cluster::Proposal;
pub(crate) use lifecycle::run;
