//! An index of one buffer's regions, which finds those that overlap a view in about logarithmic
//! time, whether they are rows, columns or tiles.
//!
//! It is a crit-bit tree over the regions' corners, with the bits of all axes interleaved, so that
//! neighbours in space share a subtree. Each fork knows the bounds of what is below it, and a search
//! skips a fork that it does not touch. Such a tree needs no balancing: its shape does not depend on
//! the order of insertion.

use crate::engine::slab::{Id, Slab, ids};
use crate::workload::{MAX_AXES, Overlap, View};

ids! {
    /// Names an entry until it is removed.
    pub(crate) struct Handle;
}

pub(crate) struct RegionIndex<T> {
    /// There is one tree for each shape under which the buffer has been seen.
    trees: Vec<Tree>,
    nodes: Slab<Handle, Node<T>>,
}

struct Tree {
    /// Any view that has the shape and the element type of this tree's regions.
    shape: View,
    root: Option<Handle>,
}

struct Node<T> {
    bounds: Bounds,
    parent: Option<Handle>,
    kind: Kind<T>,
}

enum Kind<T> {
    Leaf(T),
    /// The regions below agree on every bit before this one. Those that have it set are in the second child.
    Fork(Bit, [Handle; 2]),
}

/// What encloses one region or several, as a box and as a stretch of bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Bounds {
    first: [u32; MAX_AXES],
    last: [u32; MAX_AXES],
    first_byte: u64,
    last_byte: u64,
}

/// One bit of a leaf's [`Coordinates`]. Those that come earlier in this order fork nearer the root.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Bit {
    /// How far the bit lies below the highest one that its axis uses. Ordering by this lets axes of any
    /// size take turns.
    depth: u8,
    coordinate: u8,
    shift: u8,
}

/// A leaf's first index on each axis, its last ones, and its handle, which tells equal regions apart.
type Coordinates = [u64; 2 * MAX_AXES + 1];

impl Bounds {
    fn of(view: &View) -> Bounds {
        let (mut first, mut last) = ([0; MAX_AXES], [0; MAX_AXES]);
        for (number, axis) in view.axes().iter().enumerate() {
            (first[number], last[number]) = (axis.start, axis.end - 1);
        }
        let extent = view.extent();
        Bounds { first, last, first_byte: extent.start, last_byte: extent.end - 1 }
    }

    #[inline]
    fn union(&self, other: &Bounds) -> Bounds {
        let mut both = *self;
        for axis in 0..MAX_AXES {
            both.first[axis] = self.first[axis].min(other.first[axis]);
            both.last[axis] = self.last[axis].max(other.last[axis]);
        }
        both.first_byte = self.first_byte.min(other.first_byte);
        both.last_byte = self.last_byte.max(other.last_byte);
        both
    }

    /// Compares boxes if the two `share_axes`, and otherwise only their stretches of bytes.
    fn touches(&self, other: &Bounds, share_axes: bool) -> bool {
        let meet_on =
            |axis: usize| self.first[axis] <= other.last[axis] && other.first[axis] <= self.last[axis];
        self.first_byte <= other.last_byte
            && other.first_byte <= self.last_byte
            && (!share_axes || (0..MAX_AXES).all(meet_on))
    }

    fn coordinates(&self, leaf: Handle) -> Coordinates {
        let mut coordinates = [leaf.raw().slot().into(); 2 * MAX_AXES + 1];
        for axis in 0..MAX_AXES {
            coordinates[axis] = self.first[axis].into();
            coordinates[MAX_AXES + axis] = self.last[axis].into();
        }
        coordinates
    }
}

impl Bit {
    /// The earliest bit at which two leaves of a tree with this `shape` differ.
    fn between(a: &Coordinates, b: &Coordinates, shape: &View) -> Bit {
        let differing = (0..a.len()).filter(|&coordinate| a[coordinate] != b[coordinate]);
        let bits = differing.map(|coordinate| {
            let shift = (a[coordinate] ^ b[coordinate]).ilog2();
            let highest = match coordinate < 2 * MAX_AXES {
                true => (shape.axes()[coordinate % MAX_AXES].size - 1).ilog2(),
                // The handle's bits come after those of every axis.
                false => u32::BITS + u64::BITS,
            };
            Bit { depth: (highest - shift) as u8, coordinate: coordinate as u8, shift: shift as u8 }
        });
        bits.min().expect("two leaves have different handles")
    }

    fn side(self, coordinates: &Coordinates) -> usize {
        (coordinates[usize::from(self.coordinate)] >> self.shift & 1) as usize
    }
}

impl<T> Default for RegionIndex<T> {
    fn default() -> RegionIndex<T> {
        RegionIndex { trees: Vec::new(), nodes: Slab::default() }
    }
}

impl<T> RegionIndex<T> {
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn get(&self, entry: Handle) -> Option<&T> {
        match &self.nodes.get(entry)?.kind {
            Kind::Leaf(value) => Some(value),
            Kind::Fork(..) => None,
        }
    }

    pub fn insert(&mut self, view: &View, value: T) -> Handle {
        let bounds = Bounds::of(view);
        let leaf = self.nodes.insert(Node { bounds, parent: None, kind: Kind::Leaf(value) });
        let tree = self.tree_for(view);
        let Some(root) = self.trees[tree].root else {
            self.trees[tree].root = Some(leaf);
            return leaf;
        };
        let coordinates = bounds.coordinates(leaf);
        let mut nearest = root;
        while let Kind::Fork(bit, children) = &self.nodes[nearest].kind {
            nearest = children[bit.side(&coordinates)];
        }
        let parting = Bit::between(&coordinates, &self.nodes[nearest].bounds.coordinates(nearest), view);
        // The new fork goes below every fork on an earlier bit.
        let mut sibling = nearest;
        while let Some(parent) = self.nodes[sibling].parent
            && matches!(self.nodes[parent].kind, Kind::Fork(bit, _) if bit > parting)
        {
            sibling = parent;
        }
        let children = if parting.side(&coordinates) == 0 { [leaf, sibling] } else { [sibling, leaf] };
        let (bounds, parent) = (bounds.union(&self.nodes[sibling].bounds), self.nodes[sibling].parent);
        let fork = self.nodes.insert(Node { bounds, parent, kind: Kind::Fork(parting, children) });
        self.nodes[leaf].parent = Some(fork);
        self.nodes[sibling].parent = Some(fork);
        self.replace(parent, sibling, fork);
        leaf
    }

    pub fn remove(&mut self, entry: Handle) {
        let Some(leaf) = self.nodes.remove(entry) else { return };
        let Some(fork) = leaf.parent else {
            return self.trees.retain(|tree| tree.root != Some(entry));
        };
        if let Some(Node { parent, kind: Kind::Fork(_, children), .. }) = self.nodes.remove(fork) {
            let sibling = children[usize::from(children[0] == entry)];
            self.nodes[sibling].parent = parent;
            self.replace(parent, fork, sibling);
        }
    }

    /// Visits each entry that `view` overlaps, as [`View::overlap`] judges it, in no useful order.
    /// Returns how many nodes it looked at.
    pub fn search(&self, view: &View, mut visit: impl FnMut(Handle, &T, Overlap)) -> usize {
        let (wanted, mut looked_at) = (Bounds::of(view), 0);
        let mut pending = smallvec::SmallVec::<[Handle; 32]>::new();
        for tree in &self.trees {
            let share_axes = view.shares_axes(&tree.shape);
            pending.extend(tree.root);
            while let Some(handle) = pending.pop() {
                looked_at += 1;
                let node = &self.nodes[handle];
                if !wanted.touches(&node.bounds, share_axes) {
                    continue;
                }
                match &node.kind {
                    Kind::Fork(_, children) => pending.extend_from_slice(children),
                    Kind::Leaf(value) => {
                        let covers = share_axes && wanted.union(&node.bounds) == wanted;
                        visit(handle, value, if covers { Overlap::Covers } else { Overlap::Partial });
                    }
                }
            }
        }
        looked_at
    }

    fn tree_for(&mut self, view: &View) -> usize {
        let outer_size = |view: &View| view.axes().first().map(|axis| axis.size);
        let fits = |tree: &Tree| view.shares_axes(&tree.shape) && outer_size(view) == outer_size(&tree.shape);
        self.trees.iter().position(fits).unwrap_or_else(|| {
            self.trees.push(Tree { shape: *view, root: None });
            self.trees.len() - 1
        })
    }

    /// Puts `new` in the place of `old` below `parent`, and corrects the bounds above it.
    fn replace(&mut self, parent: Option<Handle>, old: Handle, new: Handle) {
        let place = match parent.map(|parent| &mut self.nodes[parent].kind) {
            Some(Kind::Fork(_, children)) => children.iter_mut().find(|child| **child == old),
            _ => self.trees.iter_mut().filter_map(|tree| tree.root.as_mut()).find(|root| **root == old),
        };
        *place.expect("a node is its parent's child, or a root") = new;
        let mut above = parent;
        while let Some(fork) = above
            && let Kind::Fork(_, [left, right]) = self.nodes[fork].kind
        {
            let bounds = self.nodes[left].bounds.union(&self.nodes[right].bounds);
            if std::mem::replace(&mut self.nodes[fork].bounds, bounds) == bounds {
                break;
            }
            above = self.nodes[fork].parent;
        }
    }
}
