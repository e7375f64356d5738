//! The seeds that a study runs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::sim::map_in_parallel;

/// Consecutive seeds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Seeds {
    pub first: u64,
    pub count: u32,
}

impl Seeds {
    /// Runs the seeds in parallel. It returns their results in order, or the error of the lowest seed that
    /// has one, so that nothing depends on the threads.
    pub fn map<T: Send + Sync>(self, run: impl Fn(u64) -> Result<T> + Sync) -> Result<Vec<T>> {
        map_in_parallel(self.count as usize, &|index| run(self.first.wrapping_add(index as u64)))
    }

    /// Returns as many seeds again, which start where these end.
    pub fn next(self) -> Seeds {
        Seeds { first: self.first.wrapping_add(self.count.into()), ..self }
    }
}
