//! A scenario's `init` as the bytes that a run starts from, and its `expect` against those it leaves.

use super::memory::Tensors;
use super::refusal;
use crate::hardware::element;
use crate::trace::Diagnostic;
use crate::workload::{Contents, Dtype, MAX_ELEMENTS, Program, ProgramError, View};

#[derive(Default)]
pub(in crate::hardware) struct Values {
    /// All tensors of all ranks, before a run.
    pub image: Vec<u8>,
    expected: Vec<Expected>,
}

struct Expected {
    /// An index into the program's `expect`.
    entry: usize,
    rank: u32,
    /// Where its tensor starts.
    address: usize,
    values: Vec<f64>,
}

fn read(memory: &[u8], view: &View) -> Vec<f64> {
    let size = view.dtype.bytes() as usize;
    view.indices().map(|index| element::read(view.dtype, &memory[index * size..])).collect()
}

impl Values {
    /// Gives an address to the tensors that have values, if no body has.
    pub(super) fn new(program: &Program, tensors: &mut Tensors) -> Result<Values, ProgramError> {
        let mut addresses = vec![vec![0; program.tensors.len()]; program.ranks as usize];
        for contents in program.init.iter().chain(&program.expect) {
            for &tensor in contents.inputs.iter().chain([&contents.tensor]) {
                let view = &program.tensors[tensor].view;
                if view.dtype == Dtype::F8 {
                    return Err(refusal(contents.place, "values in `f8`", "use a wider type"));
                } else if view.elements() > MAX_ELEMENTS {
                    let what = format!("values in a tensor of more than {MAX_ELEMENTS} elements");
                    return Err(refusal(contents.place, &what, "drop `init` and `expect`"));
                }
                for (rank, addresses) in (0..).zip(&mut addresses) {
                    addresses[tensor] = tensors.address(rank, view, contents.place)? as usize;
                }
            }
        }
        let mut values = Values { image: vec![0; tensors.bytes() as usize], expected: Vec::new() };
        for (rank, addresses) in (0..).zip(&addresses) {
            for contents in &program.init {
                let (view, memory) = (contents.view, &mut values.image[addresses[contents.tensor]..]);
                for (index, value) in view.indices().zip(contents.evaluate(rank, &[])?) {
                    element::write(view.dtype, value, &mut memory[index * view.dtype.bytes() as usize..]);
                }
            }
            for (entry, contents) in program.expect.iter().enumerate() {
                let whole =
                    |&input: &usize| read(&values.image[addresses[input]..], &program.tensors[input].view);
                let inputs: Vec<_> = contents.inputs.iter().map(whole).collect();
                let (address, expected) = (addresses[contents.tensor], contents.evaluate(rank, &inputs)?);
                values.expected.push(Expected { entry, rank, address, values: expected });
            }
        }
        Ok(values)
    }

    /// How many elements [`Values::verify`] compares.
    pub fn expected(&self) -> u64 {
        self.expected.iter().map(|expected| expected.values.len() as u64).sum()
    }

    pub fn verify(&self, program: &Program, memory: &[u8]) -> Vec<Diagnostic> {
        let judge = |expected: &Expected| {
            let contents = &program.expect[expected.entry];
            let found = read(&memory[expected.address..], &contents.view);
            contents.judge(program, expected.rank, &found, &expected.values)
        };
        self.expected.iter().filter_map(judge).take(Contents::MAX_WRONG).collect()
    }
}
