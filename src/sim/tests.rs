//! Properties of every schedule, on random graphs.
