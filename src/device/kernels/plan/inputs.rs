//! Which bodies have plans, and what a plan depends on. Blocks that agree in that share one.

use std::collections::BTreeSet;

use super::regions::tensor_operand;
use crate::device::kernels::block::Block;
use crate::model::Model;
use crate::workload::body::{
    Base, Body, Completion, Expr, LANE, Operand, Operation, Pipe, Real, Role, WorkKind,
};
use crate::workload::expr::Subscript;
use crate::workload::flow::{BLOCK, RANK, ROUND};

/// What a body reads of its block and its task.
pub(super) struct Inputs {
    /// The variables that decide what it does.
    steering: Vec<usize>,
    /// The others, which at most decide where in its tensors it does that.
    addressing: Vec<usize>,
    arguments: Vec<usize>,
}

/// The same, while they are being found.
#[derive(Default)]
struct Reads {
    steering: BTreeSet<usize>,
    addressing: BTreeSet<usize>,
    arguments: BTreeSet<usize>,
}

impl Inputs {
    /// It is none for a body whose steps may depend on their timing, or share more than pipes.
    pub fn of(body: &Body, model: &Model) -> Option<Inputs> {
        let lanes_on = |part: usize| -> u32 {
            let is_there = |role: &&Role| role.parts.iter().any(|own| own == part);
            body.roles.iter().filter(is_there).map(|role| role.lanes).sum()
        };
        let are_steps_free =
            [model.local.step, model.local.setup, model.local.latency].iter().all(Option::is_none);
        let is_alone =
            body.cluster == 1 && body.resident == 1 && body.parts.iter().all(|part| lanes_on(part) <= 1);
        if !are_steps_free || !is_alone {
            return None;
        }
        let mut reads = Reads::default();
        for role in &body.roles {
            role.code.conditions().for_each(|condition| reads.steer_by(condition));
            role.code.actions().try_for_each(|step| reads.add_step(&step.operation))?;
        }
        reads.follow_assignments(body);
        Some(Inputs {
            addressing: reads.addressing.difference(&reads.steering).copied().collect(),
            steering: reads.steering.into_iter().collect(),
            arguments: reads.arguments.into_iter().collect(),
        })
    }

    /// Replaces `values` with what these inputs are in a block. Returns how many of them a plan depends on; the
    /// rest only move its regions. An argument counts by its shape, and not by where it lies.
    pub fn write_values(&self, block: &Block, values: &mut Vec<u64>) -> usize {
        values.clear();
        values.push(u64::from(block.call.body) << 32 | u64::from(block.call.blocks));
        for &argument in &self.arguments {
            block.call.args[argument].1.write_shape(values);
        }
        write_variables(&self.steering, block, values);
        let of_plan = values.len();
        write_variables(&self.addressing, block, values);
        of_plan
    }
}

#[inline]
fn write_variables(variables: &[usize], block: &Block, values: &mut Vec<u64>) {
    for &variable in variables {
        values.push(match variable {
            RANK => block.rank.into(),
            ROUND => block.call.round.into(),
            BLOCK => block.number.into(),
            // The others before the scalars are the same in every block, and the body sets those after them.
            _ => match variable.checked_sub(LANE + 1).and_then(|scalar| block.call.scalars.get(scalar)) {
                Some(&value) => value as u64,
                None => continue,
            },
        });
    }
}

impl Reads {
    /// Fails on a step that no plan can hold.
    fn add_step(&mut self, operation: &Operation) -> Option<()> {
        let addressed = tensor_operand(operation).map(|(_, operand)| operand);
        match operation {
            Operation::Copy(copy) => {
                let is_on_pipe = matches!(copy.completion, Completion::InOrder(pipe) if pipe != Pipe::Scalar);
                (is_on_pipe && copy.peers.is_own()).then_some(())?;
                self.add_operand(&copy.from, addressed);
                self.add_operand(&copy.to, addressed);
            }
            Operation::Work(work) => {
                work.reads.iter().chain(&work.writes).for_each(|operand| self.add_operand(operand, None));
                match &work.kind {
                    WorkKind::Timed(time) => self.steer_by(time),
                    _ if work.pipe == Pipe::Scalar => return None,
                    WorkKind::Vector(_, Some(Real::Integer(scalar))) => self.steer_by(scalar),
                    WorkKind::Vector(..) | WorkKind::Matmul { .. } => {}
                }
            }
            Operation::SetFlag(flag, _) | Operation::WaitFlag(flag, _) => self.steer_by(&flag.index),
            Operation::Push(_, operand) | Operation::Pop(_, operand) => self.add_operand(operand, addressed),
            Operation::PipeBarrier(_) | Operation::Free(_) | Operation::Abort(_) => {}
            _ => return None,
        }
        Some(())
    }

    /// `addressed` is the step's operand that is looked up for each block, if it has one.
    fn add_operand(&mut self, operand: &Operand, addressed: Option<&Operand>) {
        if let Base::Argument(argument) = operand.base {
            self.arguments.insert(argument);
        }
        let is_addressed = addressed.is_some_and(|addressed| std::ptr::eq(addressed, operand));
        let variables = if is_addressed { &mut self.addressing } else { &mut self.steering };
        for subscript in &operand.subscripts {
            match subscript {
                Subscript::At(index) => index.node.add_variables(variables),
                Subscript::Range(start, end) => {
                    start.iter().chain(end).for_each(|bound| bound.node.add_variables(variables))
                }
            }
        }
    }

    fn steer_by(&mut self, expression: &Expr) {
        expression.node.add_variables(&mut self.steering);
    }

    /// Adds the variables from which `let` makes others. Any of them can make a step fail, so none is left out.
    fn follow_assignments(&mut self, body: &Body) {
        let assignments = || body.roles.iter().flat_map(|role| role.code.assignments());
        assignments().for_each(|(_, value)| value.node.add_variables(&mut self.addressing));
        let mut known = 0;
        while std::mem::replace(&mut known, self.steering.len()) < self.steering.len() {
            for (slot, value) in assignments() {
                if self.steering.contains(&slot) {
                    self.steer_by(value);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::formats::scenario::Scenario;

    #[test]
    fn a_variable_steers_if_it_reaches_anything_but_the_subscripts_of_a_tensor() {
        let body = json!([
            {"let": {"first": "block * 8 + offset", "rows": "1 + round"}},
            {"let": {"height": "2 * rows"}},
            {"copy": "x[first:first + height]", "to": "tile[:height]"}
        ]);
        let file = json!({
            "version": 1,
            "tensors": {"a": {"shape": [64, 8], "dtype": "f32"}},
            "kernels": {"k": {"on": "aiv", "buffers": {"tile": {"shape": [8, 8], "dtype": "f32"}}, "body": body}},
            "program": [{"submit": "k", "with": {"offset": "rank"}, "in": "x = a"}]
        });
        let scenario = Scenario::parse("tiles", &file.to_string()).unwrap();
        let model = scenario.model().unwrap();
        let inputs = Inputs::of(&scenario.compile(&model).unwrap().bodies[0], &model).unwrap();
        // The body's own variables come after the one scalar.
        let given =
            |slots: Vec<usize>| slots.into_iter().filter(|&slot| slot <= LANE + 1).collect::<Vec<_>>();
        assert_eq!((given(inputs.steering), given(inputs.addressing)), (vec![ROUND], vec![BLOCK, LANE + 1]));
    }
}
