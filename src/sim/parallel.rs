//! Running independent simulations on all cores, with results that do not depend on the threads.

use std::sync::OnceLock;

use rayon::prelude::*;

use crate::error::Result;

/// Calls `work` with each index below `count`, in parallel. It returns the results in order, or the
/// error of the lowest index that has one.
pub(crate) fn map_in_parallel<T: Send + Sync>(
    count: usize,
    work: &(dyn Fn(usize) -> Result<T> + Sync),
) -> Result<Vec<T>> {
    let slots: Vec<OnceLock<Result<T>>> = (0..count).map(|_| OnceLock::new()).collect();
    for_each_index(count, &|index| {
        slots[index].get_or_init(|| work(index));
    });
    slots.into_iter().filter_map(OnceLock::into_inner).collect()
}

/// This is not generic, so that rayon's machinery is compiled only once.
fn for_each_index(count: usize, work: &(dyn Fn(usize) + Sync)) {
    (0..count).into_par_iter().for_each(work);
}
