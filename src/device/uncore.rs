//! Everything outside the cores: each rank's memory, the fabric, and the bandwidth that they share.

use super::fabric::{Fabric, Port};
use super::flow::Flows;
use super::memory::Memory;
use crate::context::Env;
use crate::model::Model;

pub(super) struct Uncore {
    pub flows: Flows,
    /// By rank.
    pub memories: Vec<Memory>,
    pub fabric: Fabric,
}

impl Uncore {
    pub fn new(model: &Model, ranks: u32) -> Uncore {
        let mut flows = Flows::default();
        let memories: Vec<_> = (0..ranks).map(|rank| Memory::new(rank, model, &mut flows)).collect();
        let fabric = Fabric::new(model, memories.iter().map(Memory::hbm).collect());
        Uncore { flows, memories, fabric }
    }

    /// Lends the fabric what it needs to act.
    pub fn with_fabric<T>(&mut self, env: &mut Env, act: impl FnOnce(&mut Fabric, &mut Port) -> T) -> T {
        act(&mut self.fabric, &mut Port { env, flows: &mut self.flows })
    }
}
