//! Between chips: shared bandwidth, links, DMA engines, endpoints and collectives.

pub(crate) mod flows;
