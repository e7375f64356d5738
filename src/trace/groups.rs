//! Many short lists, such as one for each task, in one allocation.

/// Items, gathered by a small number in linear time.
pub(crate) struct Groups<T> {
    /// Where each group starts, and then where the last one ends.
    bounds: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy + Default> Groups<T> {
    /// Takes pairs of a group's number, below `count`, and an item. Each group keeps its items' order.
    pub fn new(count: usize, numbered: impl DoubleEndedIterator<Item = (u32, T)> + Clone) -> Groups<T> {
        let mut bounds = vec![0; count + 1];
        numbered.clone().for_each(|(group, _)| bounds[group as usize] += 1);
        (1..=count).for_each(|group| bounds[group] += bounds[group - 1]);
        let mut items = vec![T::default(); bounds[count] as usize];
        // Filling a group from its end leaves its bound at its start.
        for (group, item) in numbered.rev() {
            bounds[group as usize] -= 1;
            items[bounds[group as usize] as usize] = item;
        }
        Groups { bounds, items }
    }

    /// The same groups, each of them sorted. Items with equal keys keep their order.
    pub fn sorted_by<K: Ord>(mut self, key: impl Fn(&T) -> K) -> Groups<T> {
        for pair in self.bounds.windows(2) {
            self.items[pair[0] as usize..pair[1] as usize].sort_by_key(&key);
        }
        self
    }

    pub fn get(&self, group: u32) -> &[T] {
        let group = group as usize;
        &self.items[self.bounds[group] as usize..self.bounds[group + 1] as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_keeps_its_order_until_it_is_sorted() {
        let groups = Groups::new(4, [(2, 'z'), (0, 'b'), (2, 'x'), (0, 'a'), (2, 'y')].into_iter());
        let words = |groups: &Groups<char>| [0, 1, 2, 3].map(|group| String::from_iter(groups.get(group)));
        assert_eq!(words(&groups), ["ba", "", "zxy", ""]);
        assert_eq!(words(&groups.sorted_by(|&letter| letter)), ["ab", "", "xyz", ""]);
    }
}
