//! Tables of things that come and go, such as copies in flight, with ids that are safe to keep after they have gone.
//!
//! A run looks such things up several times for each event, so every lookup here is inlined.

use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

/// A slot's position, and how many values the slot has held. The default names nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RawId {
    slot: u32,
    generation: NonZeroU32,
}

impl RawId {
    /// No two values that exist at once have the same.
    pub fn slot(self) -> u32 {
        self.slot
    }
}

impl Default for RawId {
    #[inline]
    fn default() -> RawId {
        RawId { slot: u32::MAX, generation: NonZeroU32::MIN }
    }
}

/// The id of one kind of thing. [`ids!`] declares them.
pub(crate) trait Id: Copy {
    fn new(raw: RawId) -> Self;
    fn raw(self) -> RawId;
}

/// Declares types of [`Id`].
macro_rules! ids {
    ($($(#[$doc:meta])* $visibility:vis struct $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name($crate::engine::slab::RawId);

        impl $crate::engine::slab::Id for $name {
            #[inline]
            fn new(raw: $crate::engine::slab::RawId) -> $name {
                $name(raw)
            }

            #[inline]
            fn raw(self) -> $crate::engine::slab::RawId {
                self.0
            }
        }
    )*};
}
pub(crate) use ids;

/// Values by the ids that a [`Slab`] has given out. A value is dropped when a later id of its slot gets one.
pub(crate) struct SideTable<K, V> {
    slots: Vec<Slot<V>>,
    id: PhantomData<K>,
}

struct Slot<V> {
    generation: NonZeroU32,
    value: Option<V>,
}

impl<K, V> Default for SideTable<K, V> {
    fn default() -> SideTable<K, V> {
        SideTable { slots: Vec::new(), id: PhantomData }
    }
}

impl<K: Id, V> SideTable<K, V> {
    #[inline(always)]
    pub fn insert(&mut self, id: K, value: V) {
        *self.claim(id) = Some(value);
    }

    /// Gives a slot to an id, and returns what the slot holds.
    #[inline(always)]
    fn claim(&mut self, id: K) -> &mut Option<V> {
        let RawId { slot, generation } = id.raw();
        if slot as usize >= self.slots.len() {
            self.slots.resize_with(slot as usize + 1, || Slot { generation, value: None });
        }
        let slot = &mut self.slots[slot as usize];
        slot.generation = generation;
        &mut slot.value
    }

    #[inline(always)]
    fn slot_mut(&mut self, id: K) -> Option<&mut Option<V>> {
        let slot = self.slots.get_mut(id.raw().slot as usize)?;
        (slot.generation == id.raw().generation).then_some(&mut slot.value)
    }

    #[inline(always)]
    pub fn remove(&mut self, id: K) -> Option<V> {
        self.slot_mut(id)?.take()
    }

    #[inline(always)]
    pub fn get(&self, id: K) -> Option<&V> {
        let slot = self.slots.get(id.raw().slot as usize)?;
        if slot.generation == id.raw().generation { slot.value.as_ref() } else { None }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: K) -> Option<&mut V> {
        self.slot_mut(id)?.as_mut()
    }

    #[inline(always)]
    pub fn contains(&self, id: K) -> bool {
        self.get(id).is_some()
    }

    pub fn get_or_default(&mut self, id: K) -> &mut V
    where
        V: Default,
    {
        if !self.contains(id) {
            self.insert(id, V::default());
        }
        &mut self[id]
    }

    /// In the order of their slots.
    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> + Clone {
        (0..).zip(&self.slots).filter_map(|(slot, &Slot { generation, ref value })| {
            value.as_ref().map(|value| (K::new(RawId { slot, generation }), value))
        })
    }
}

impl<K: Id, V> Index<K> for SideTable<K, V> {
    type Output = V;

    #[inline(always)]
    fn index(&self, id: K) -> &V {
        self.get(id).expect("an id in use has a value")
    }
}

impl<K: Id, V> IndexMut<K> for SideTable<K, V> {
    #[inline(always)]
    fn index_mut(&mut self, id: K) -> &mut V {
        self.get_mut(id).expect("an id in use has a value")
    }
}

/// Values under ids of its own choosing. The slot that was freed last is filled first.
pub(crate) struct Slab<K, V> {
    values: SideTable<K, V>,
    /// The next id of each empty slot.
    free: Vec<RawId>,
}

impl<K, V> Default for Slab<K, V> {
    fn default() -> Slab<K, V> {
        Slab { values: SideTable::default(), free: Vec::new() }
    }
}

impl<K: Id, V> Slab<K, V> {
    #[inline(always)]
    pub fn insert(&mut self, value: V) -> K {
        self.insert_with(|_| value)
    }

    /// The id that the next value will get.
    #[inline(always)]
    pub fn next_id(&self) -> K {
        let fresh = RawId { slot: self.values.slots.len() as u32, generation: NonZeroU32::MIN };
        K::new(self.free.last().copied().unwrap_or(fresh))
    }

    /// Adds a value that needs to know its id, or is slow to move.
    #[inline(always)]
    pub fn insert_with(&mut self, value: impl FnOnce(K) -> V) -> K {
        let id = self.next_id();
        self.free.pop();
        // The slot is empty. Unlike an assignment, this builds a large value in its place.
        self.values.claim(id).get_or_insert_with(|| value(id));
        id
    }

    #[inline(always)]
    pub fn remove(&mut self, id: K) -> Option<V> {
        if self.contains(id) {
            let generation = id.raw().generation.checked_add(1).unwrap_or(NonZeroU32::MIN);
            self.free.push(RawId { generation, ..id.raw() });
        }
        self.values.remove(id)
    }

    #[inline(always)]
    pub fn get(&self, id: K) -> Option<&V> {
        self.values.get(id)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: K) -> Option<&mut V> {
        self.values.get_mut(id)
    }

    #[inline(always)]
    pub fn contains(&self, id: K) -> bool {
        self.values.contains(id)
    }

    pub fn len(&self) -> usize {
        self.values.slots.len() - self.free.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// In the order of their slots.
    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> + Clone {
        self.values.iter()
    }

    pub fn ids(&self) -> impl Iterator<Item = K> + Clone {
        self.iter().map(|(id, _)| id)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> + Clone {
        self.iter().map(|(_, value)| value)
    }
}

impl<K: Id, V> Index<K> for Slab<K, V> {
    type Output = V;

    #[inline(always)]
    fn index(&self, id: K) -> &V {
        &self.values[id]
    }
}

impl<K: Id, V> IndexMut<K> for Slab<K, V> {
    #[inline(always)]
    fn index_mut(&mut self, id: K) -> &mut V {
        &mut self.values[id]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    ids! { struct Name; }

    #[test]
    fn an_id_names_nothing_once_its_value_is_gone_though_its_slot_is_used_again() {
        let (mut slab, mut beside) = (Slab::<Name, char>::default(), SideTable::default());
        let [a, b] = ['a', 'b'].map(|letter| slab.insert(letter));
        beside.insert(a, 1);
        assert_eq!([slab.remove(a), slab.remove(a)], [Some('a'), None]);
        let c = slab.insert('c');
        assert_eq!(
            [a, b, c, Name::default()].map(|id| slab.get(id).copied()),
            [None, Some('b'), Some('c'), None]
        );
        assert_eq!((slab.len(), slab.values().collect::<String>()), (2, "cb".to_owned()));
        assert_eq!([beside.get(a), beside.get(c)], [Some(&1), None]);
    }
}
