//! What a running program has named with indices, such as the task of `t[l % 2, j]`.
//!
//! Indices are nearly always small and dense, so each name has an array that grows to fit them.
//! Those that would leave it mostly empty go to a hash map.

use std::hint::cold_path;

use rustc_hash::FxHashMap;

use super::error::ProgramError;
use super::expr::Expr;
use super::script::{MAX_INDICES, Variable};
use super::symbol::Symbol;

/// An array may have this many cells, however few values it has.
const SMALL: usize = 64;

/// The values of a name's indices. Those that it does not have are zero.
pub(crate) type Key = [i32; MAX_INDICES];

struct Table<T> {
    /// The array's size along each index. A key that fits these sizes is never in `others`.
    sizes: [u32; MAX_INDICES],
    cells: Vec<Option<T>>,
    filled: usize,
    others: FxHashMap<Key, T>,
}

impl<T: Copy> Table<T> {
    /// A larger array may have this many cells for each value. An empty cell costs little where values are small.
    const SLACK: usize = if size_of::<T>() <= 8 { 4 } else { 2 };

    fn new(sizes: [u32; MAX_INDICES]) -> Table<T> {
        let cells = vec![None; sizes.iter().product::<u32>() as usize];
        Table { sizes, cells, filled: 0, others: FxHashMap::default() }
    }

    /// The cell that the indices name. It is none if one of them lies outside the array or has no value.
    #[inline(always)]
    fn cell(&self, indices: &[Expr], variables: &[i64]) -> Option<usize> {
        let mut cell = 0;
        for (axis, index) in indices.iter().enumerate() {
            cell = descend(cell, self.sizes[axis], index.checked_value(variables)?)?;
        }
        Some(cell)
    }

    fn cell_of(&self, key: Key) -> Option<usize> {
        (0..MAX_INDICES).try_fold(0, |cell, axis| descend(cell, self.sizes[axis], key[axis].into()))
    }

    fn get(&self, key: Key) -> Option<&T> {
        self.cell_of(key).map_or_else(|| self.others.get(&key), |cell| self.cells[cell].as_ref())
    }

    fn put(&mut self, key: Key, value: &T) -> &mut T {
        if let Some(cell) = self.cell_of(key) {
            return self.put_at(cell, value);
        }
        self.others.entry(key).insert_entry(*value).into_mut()
    }

    fn put_at(&mut self, cell: usize, value: &T) -> &mut T {
        let cell = &mut self.cells[cell];
        self.filled += usize::from(cell.is_none());
        cell.insert(*value)
    }

    fn grow_to_fit(&mut self, key: Key) {
        let sizes: [u32; MAX_INDICES] = std::array::from_fn(|axis| {
            self.sizes[axis]
                .max((key[axis] as u32).saturating_add(1).checked_next_power_of_two().unwrap_or(!0))
        });
        let cells = sizes.iter().try_fold(1u32, |cells, &size| cells.checked_mul(size));
        if sizes == self.sizes
            || cells.is_none_or(|cells| {
                cells as usize > SMALL.max(Self::SLACK * (self.filled + self.others.len()))
            })
        {
            return;
        }
        let old = std::mem::replace(self, Table::new(sizes));
        for (mut cell, value) in (0..).zip(old.cells) {
            let mut key = Key::default();
            for (index, size) in key.iter_mut().zip(old.sizes).rev() {
                (*index, cell) = ((cell % size) as i32, cell / size);
            }
            if let Some(value) = value {
                self.put(key, &value);
            }
        }
        for (key, value) in old.others {
            self.put(key, &value);
        }
    }
}

/// Extends a row-major cell number by an axis of this size. It is none if the index lies outside the axis.
fn descend(cell: usize, size: u32, index: i64) -> Option<usize> {
    ((index as u64) < u64::from(size)).then(|| cell * size as usize + index as usize)
}

/// A table for each name, by its symbol.
pub(crate) struct Tables<T>(Vec<Option<Box<Table<T>>>>);

impl<T: Copy> Tables<T> {
    pub fn new() -> Tables<T> {
        Tables(Vec::new())
    }

    #[inline(always)]
    pub fn get(&self, variable: &Variable, variables: &[i64]) -> Result<Option<&T>, ProgramError> {
        if let Some(Some(table)) = self.0.get(variable.name as usize)
            && let Some(cell) = table.cell(&variable.indices, variables)
        {
            return Ok(table.cells[cell].as_ref());
        }
        cold_path();
        Ok(self.by_key(variable.name, key(variable, variables)?))
    }

    pub fn by_key(&self, name: Symbol, key: Key) -> Option<&T> {
        self.0.get(name as usize)?.as_ref()?.get(key)
    }

    /// Stores a copy of `value`, and returns that copy.
    #[inline(always)]
    pub fn set(&mut self, variable: &Variable, variables: &[i64], value: &T) -> Result<&mut T, ProgramError> {
        let table = self.0.get(variable.name as usize).and_then(Option::as_ref);
        let Some(cell) = table.and_then(|table| table.cell(&variable.indices, variables)) else {
            cold_path();
            return Ok(self.set_by_key(variable.name, key(variable, variables)?, value));
        };
        let table = self.0[variable.name as usize].as_mut().expect("it has just given a cell");
        Ok(table.put_at(cell, value))
    }

    fn set_by_key(&mut self, name: Symbol, key: Key, value: &T) -> &mut T {
        self.0.resize_with(self.0.len().max(name as usize + 1), || None);
        let table = self.0[name as usize].get_or_insert_with(|| Box::new(Table::new([1; MAX_INDICES])));
        table.grow_to_fit(key);
        table.put(key, value)
    }
}

pub(crate) fn index(index: &Expr, variables: &[i64]) -> Result<i32, ProgramError> {
    Ok(index.within(variables, "an index", i32::MIN.into()..=i32::MAX.into())? as i32)
}

pub(crate) fn key(variable: &Variable, variables: &[i64]) -> Result<Key, ProgramError> {
    let mut key = Key::default();
    for (value, given) in key.iter_mut().zip(&variable.indices) {
        *value = index(given, variables)?;
    }
    Ok(key)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::io::SourceSpan;

    fn named(indices: &[i32]) -> Variable {
        let indices = indices.iter().map(|&index| Expr::fixed(index.into(), SourceSpan::ROOT)).collect();
        Variable { name: 2, indices, place: SourceSpan::ROOT }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn a_table_is_a_map_and_stays_small(
            count in 0..=MAX_INDICES,
            keys in prop::collection::vec(prop::array::uniform4(prop_oneof![30 => 0..3, 9 => -1..40, 1 => any::<i32>()]), 1..300),
        ) {
            let (mut tables, mut map) = (Tables::new(), BTreeMap::new());
            for (value, key) in keys.iter().enumerate().filter(|(value, _)| value % 3 != 1) {
                tables.set(&named(&key[..count]), &[], &value).unwrap();
                map.insert(&key[..count], value);
            }
            for key in &keys {
                assert_eq!(tables.get(&named(&key[..count]), &[]).unwrap(), map.get(&key[..count]));
            }
            assert!(tables.0[2].as_ref().unwrap().cells.len() <= SMALL.max(4 * map.len()));
        }
    }
}
