//! The seeds that a study runs.

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;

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
    pub fn map<T: Send>(self, run: impl Fn(u64) -> Result<T> + Sync) -> Result<Vec<T>> {
        let results: Vec<_> =
            (0..self.count).into_par_iter().map(|index| run(self.first.wrapping_add(index.into()))).collect();
        results.into_iter().collect()
    }

    /// Returns as many seeds again, which start where these end.
    pub fn next(self) -> Seeds {
        Seeds { first: self.first.wrapping_add(self.count.into()), ..self }
    }
}
