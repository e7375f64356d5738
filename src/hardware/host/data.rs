//! Copies and arithmetic on real bytes. The host applies no swizzle, since no step could tell.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::hardware::element;
use crate::hardware::instruction::{FUNCTIONS, Instruction, Op, REDUCTIONS, REPLACE, Region, flag};

use crate::workload::body::arithmetic::{apply, multiply};

/// The memory that all threads share.
pub(super) struct Tensors<'a> {
    start: *mut u8,
    length: usize,
    /// Makes signals and combining stores atomic.
    lock: Mutex<()>,
    owner: PhantomData<&'a mut [u8]>,
}

// SAFETY: the bytes are only ever copied in or out, within bounds, and any pattern is a value. The
// scenario orders those copies; one that races gets torn values here, as it would on any device.
unsafe impl Sync for Tensors<'_> {}

impl<'a> Tensors<'a> {
    pub fn new(memory: &'a mut [u8]) -> Tensors<'a> {
        Tensors { start: memory.as_mut_ptr(), length: memory.len(), lock: Mutex::new(()), owner: PhantomData }
    }

    fn lock(&self) -> MutexGuard<'_, ()> {
        self.lock.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What one actor can reach.
pub(super) struct Memory<'a> {
    pub tensors: &'a Tensors<'a>,
    pub shared: &'a mut [u8],
}

impl Memory<'_> {
    fn pointer(&mut self, region: &Region, bytes: Range<usize>) -> *mut u8 {
        let (start, length) = match region.is_shared {
            true => (self.shared.as_mut_ptr(), self.shared.len()),
            false => (self.tensors.start, self.tensors.length),
        };
        assert!(bytes.end <= length, "a plan's regions lie within its memory");
        start.wrapping_add(bytes.start)
    }

    fn read(&mut self, region: &Region) -> Vec<f64> {
        let (mut values, mut run) = (Vec::with_capacity(region.elements as usize), Vec::new());
        for bytes in region.runs() {
            run.resize(bytes.len(), 0);
            // SAFETY: `pointer` has checked the range, and `run` is as long.
            unsafe { self.pointer(region, bytes).copy_to(run.as_mut_ptr(), run.len()) };
            let elements = run.chunks_exact(region.dtype.bytes() as usize);
            values.extend(elements.map(|bytes| element::read(region.dtype, bytes)));
        }
        values
    }

    /// If there are fewer values than elements, the values repeat.
    fn write(&mut self, region: &Region, values: &[f64]) {
        let (mut values, mut run) = (values.iter().cycle(), Vec::new());
        for bytes in region.runs() {
            run.resize(bytes.len(), 0);
            let elements = run.chunks_exact_mut(region.dtype.bytes() as usize).zip(&mut values);
            elements.for_each(|(bytes, &value)| element::write(region.dtype, value, bytes));
            // SAFETY: as in `read`.
            unsafe { self.pointer(region, bytes).copy_from(run.as_ptr(), run.len()) };
        }
    }

    fn copy_bytes(&mut self, to: &Region, from: &Region) {
        let (size, mut nth) = (to.dtype.bytes() as usize, 0);
        while nth < to.elements {
            let elements = (to.run - nth % to.run).min(from.run - nth % from.run);
            let bytes = elements as usize * size;
            let [target, source] = [to, from].map(|side| {
                let address = side.address_of(nth);
                self.pointer(side, address..address + bytes)
            });
            // SAFETY: `pointer` has checked both ranges.
            unsafe { target.copy_from(source, bytes) };
            nth += elements;
        }
    }

    fn combine(&mut self, to: &Region, function: u8, mut values: Vec<f64>) {
        let _atomically = self.tensors.lock();
        if let Some(reduction) = REDUCTIONS.get(usize::from(function)) {
            values.iter_mut().zip(self.read(to)).for_each(|(new, old)| *new = reduction.apply(old, *new));
        }
        self.write(to, &values);
    }

    pub fn has_signal(&mut self, wait: &Instruction) -> bool {
        let _atomically = self.tensors.lock();
        self.read(&wait.regions[0])[0] >= wait.value
    }

    /// Does a copy of any kind, a notification, or arithmetic.
    pub fn perform(&mut self, instruction: &Instruction) {
        let [to, from, _] = &instruction.regions;
        match instruction.op {
            Op::Notify => self.combine(to, instruction.function, vec![instruction.value]),
            Op::Vector | Op::Matmul => self.compute(instruction),
            Op::Load => {
                if u64::from(instruction.count) > u64::from(to.elements) * to.dtype.bytes() {
                    self.shared[to.address as usize..][..instruction.count as usize].fill(0);
                }
                self.copy_bytes(to, from);
            }
            _ if instruction.function == REPLACE && from.dtype == to.dtype => self.copy_bytes(to, from),
            _ => {
                let values = self.read(from);
                self.combine(to, instruction.function, values);
            }
        }
    }

    fn compute(&mut self, instruction: &Instruction) {
        let [out, sources @ ..] = &instruction.regions;
        let sources = sources.iter().filter(|source| source.elements > 0);
        let sources = sources.chain(instruction.has(flag::ADDS).then_some(out));
        let (inputs, length) =
            (sources.map(|source| self.read(source)).collect::<Vec<_>>(), out.elements as usize);
        let result = if instruction.op == Op::Vector {
            let scalar = instruction.has(flag::SCALAR).then_some(instruction.value);
            apply(FUNCTIONS[usize::from(instruction.function)], &inputs, scalar, length)
        } else {
            let inner = instruction.count as usize;
            let rows = inputs[0].len() / inner;
            multiply(&inputs, [rows, inner, length / rows], instruction.has(flag::TRANSPOSE))
        };
        self.write(out, &result);
    }
}
