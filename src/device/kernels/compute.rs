//! Vector and matrix instructions, and plain timed work: what they cost and what they compute.

use smallvec::SmallVec;

use super::block::Unit;
use super::hazard::{Guard, Hazards, Mode, NewAccess};
use super::ids::ThreadId;
use super::issuer::Issuer;
use super::order::{ComputeJob, Issue, Job, Operands, Order, Price};
use super::site::Site;
use super::spans::Mark;
use super::thread::{Scale, State};
use super::threads::{Event, Threads};
use super::turns::Demand;
use super::values::Values;
use crate::context::Env;
use crate::context::meter::Meter;
use crate::engine::Time;
use crate::io::SourceSpan;
use crate::model::{Cycles, Model, Space};
use crate::trace::{Interval, KernelUse, SpanKind};
use crate::workload::ProgramError;
use crate::workload::body::arithmetic::{apply, multiply, product};
use crate::workload::body::{CompiledStep, Function, Pipe, Work, WorkKind};

/// A cube repeat gives 16 x 16 outputs from 32 bytes of the inner axis.
const CUBE_SIDE: u64 = 16;
const CUBE_INNER_BYTES: u64 = 32;

impl Price {
    fn repeats(Cycles { head, slope, tail, key }: Cycles, repeats: u64, unit: Unit) -> Price {
        let busy = slope.saturating_mul(repeats);
        Price::Cycles { unit, head: head as u16, busy, tail: tail as u16, key, register_kib: 0 }
    }
}

/// How an instruction lies among those of its pipe. Only the first of a run fills the pipeline, and only the
/// last drains it.
#[derive(Clone, Copy)]
pub(super) struct Streaming {
    pub follows_on: bool,
    pub runs_on: bool,
}

impl Price {
    /// How long the instruction holds its unit, and how long it takes in all.
    #[inline]
    pub fn times(
        &self,
        Streaming { follows_on, runs_on }: Streaming,
        scale: Scale,
        model: &Model,
    ) -> [Time; 2] {
        match *self {
            Price::Time(time) => [Time::ZERO, scale.takes(time)],
            Price::Cycles { head, busy, tail, .. } => {
                let ends =
                    u64::from(if follows_on { 0 } else { head }) + u64::from(if runs_on { 0 } else { tail });
                let time = |cycles| scale.takes(model.clock.time(cycles));
                [time(busy), time(busy.saturating_add(ends))]
            }
        }
    }

    /// Counts the time for which the instruction has `held` its unit, and notes the cost that this rests on.
    #[inline]
    pub fn count(&self, held: Time, used: &mut KernelUse, meter: &mut Meter) {
        if let Price::Cycles { unit, key, .. } = *self {
            meter.note(key);
            *match unit {
                Unit::Vector => &mut used.vector,
                Unit::Matrix => &mut used.matrix,
                Unit::SpecialFunction => &mut used.special,
            } += held;
        }
    }
}

/// Prices a role's instruction, and counts its floating-point operations if it is a product. The operands are
/// kept if `needs_operands`.
pub(super) fn job<'p>(
    issuer: &mut Issuer<'_, 'p>,
    work: &'p Work,
    step: &CompiledStep,
    needs_operands: bool,
) -> Result<(ComputeJob<'p>, f64), ProgramError> {
    let (variables, mut scalar, mut sites) = (issuer.variables(), None, SmallVec::<[Site; 4]>::new());
    for (position, operand) in work.reads.iter().chain(&work.writes).enumerate() {
        sites.push(issuer.whole(operand));
        operand.narrow(&mut sites[position].view, variables)?;
    }
    let priced = match &work.kind {
        WorkKind::Timed(time) => Ok((Price::Time(time.time(variables)?), 0.0)),
        WorkKind::Matmul { transpose } => matmul_price(&sites, *transpose, issuer.model),
        WorkKind::Vector(function, given) => {
            scalar = given.as_ref().map(|given| given.value(variables)).transpose()?;
            vector_price(*function, scalar.is_some(), &sites, issuer.model).map(|price| (price, 0.0))
        }
    };
    let (price, flops) = priced.map_err(|cause| ProgramError::new(step.place, cause))?;
    if !matches!(price, Price::Time(Time::ZERO)) {
        issuer.lane.walker.worked();
    }
    let operands = if needs_operands { Some(Box::new(Operands { scalar, sites })) } else { None };
    Ok((ComputeJob { work, price, operands }, flops))
}

/// Runs an instruction, which keeps its thread busy.
pub(super) fn run<'p>(
    id: ThreadId,
    job: ComputeJob<'p>,
    issue: Issue<'p>,
    threads: &mut Threads<'p>,
    hazards: &mut Hazards<'p>,
    values: Option<&mut Values>,
    env: &mut Env,
) -> Result<(), ProgramError> {
    if let Some(epoch) = threads.tick(id) {
        for (position, site) in job.operands.iter().flat_map(|operands| &operands.sites).enumerate() {
            let mode = if position < job.work.reads.len() { Mode::Read } else { Mode::Write };
            let access = NewAccess { issue, site, mode, epoch, guard: Guard::InOrder };
            hazards.access(id, access, threads, &mut env.diagnostics);
        }
    }
    if let Some(values) = values {
        job.compute(values, issue.step.place)?;
    }
    let thread = &mut threads[id];
    let runs_on = matches!(thread.orders.front(), Some(Order { job: Job::Compute(_), .. }));
    let streaming = Streaming { follows_on: std::mem::replace(&mut thread.is_streaming, runs_on), runs_on };
    let (now, core, scale, is_shared) =
        (env.clock.now, thread.core, thread.scale, thread.pipe == Pipe::Scalar);
    let [held, whole] = job.price.times(streaming, scale, env.model);
    job.price.count(held, threads.blocks.used(core.block), &mut env.meter);
    let mut ticket = None;
    let end = match job.price {
        Price::Cycles { unit: Unit::Matrix, .. } if is_shared => {
            let demand =
                Demand { role: id, ready: now, busy: held, instruction: Time::ZERO, tail: whole - held };
            let (own, _) = threads.blocks.shared(core).multiply(demand, now);
            ticket = Some(own);
            threads.product_end(id, own)
        }
        Price::Cycles { unit, register_kib, .. } if is_shared => {
            let clash = env.model.registers.clash.filter(|_| register_kib > 0);
            let clash = clash.map_or(Time::ZERO, |cost| env.meter.pay_each(cost, register_kib.into()));
            let (start, lost) = threads.blocks.shared(core).reserve(unit, now, held, scale.takes(clash));
            start + lost + whole
        }
        _ => now + whole,
    };
    let (step, time) = (issue.step, Interval { start: env.clock.now, end });
    if let Some(tally) = env.recorder.tally.as_mut().filter(|_| threads.block_of(id).body.communicates) {
        tally.computes(threads.block_of(id).rank, time);
    }
    let is_product = matches!(job.work.kind, WorkKind::Matmul { .. });
    let kind = if is_product { SpanKind::Matmul } else { SpanKind::Compute };
    let mark = Mark { step, kind, variant: 0, engine: None, time };
    threads.record(id, mark, || step.label.clone(), env.clock.now, &mut env.recorder);
    threads[id].state = State::Busy;
    threads.schedule(end, ticket.map_or(Event::Wake(id), |ticket| Event::Product(id, ticket)));
    Ok(())
}

fn vector_price(
    function: Function,
    with_scalar: bool,
    sites: &[Site],
    model: &Model,
) -> Result<Price, String> {
    let (out, reads) = sites.split_last().expect("it has a result");
    for (position, read) in reads.iter().enumerate() {
        function.check_operand(position, (read.name, &read.view), (out.name, &out.view))?;
    }
    let bytes = sites.iter().map(|site| site.view.bytes()).max().unwrap_or_default();
    let (cycles, width) = function
        .cost(with_scalar, &model.compute)
        .1
        .zip(model.compute.vector_bytes)
        .expect("the body was checked against the model");
    let repeats = bytes.div_ceil(width);
    Ok(price_in_registers(function, sites, repeats, model).unwrap_or(Price::repeats(
        cycles,
        repeats,
        Unit::Vector,
    )))
}

/// The price of a step with an operand in registers, if the model has one. Shared memory must keep up with it.
fn price_in_registers(function: Function, sites: &[Site], repeats: u64, model: &Model) -> Option<Price> {
    let bytes =
        sites.iter().filter(|site| site.space == Space::Registers).map(|site| site.view.bytes()).max()?;
    // Where many elements have one divisor, they are multiplied by its reciprocal.
    let has_few_divisors =
        !matches!(sites, [_, divisor, out] if divisor.view.elements() == out.view.elements());
    let function = if function == Function::Div && has_few_divisors { Function::Mul } else { function };
    let Cycles { head, slope, mut tail, key } = function.cost_in_registers(&model.registers)?;
    if function.reduces() {
        tail += model.registers.shuffle;
    }
    let shared: u64 =
        sites.iter().filter(|site| site.space == Space::Shared).map(|site| site.view.bytes()).sum();
    let feeding = model.paths.within_unit.filter(|_| shared > 0).map_or(0, |rate| {
        (u128::from(shared) * u128::from(model.clock.0)).div_ceil(rate.bytes_per_second.into()) as u64
    });
    let unit = if function.is_special() { Unit::SpecialFunction } else { Unit::Vector };
    let busy = slope.saturating_mul(repeats).max(feeding);
    let [tail, register_kib] = [tail, bytes >> 10].map(|count| count.min(u16::MAX.into()) as u16);
    Some(Price::Cycles { unit, head: head as u16, busy, tail, key, register_kib })
}

/// A product's price, and its floating-point operations.
fn matmul_price(sites: &[Site], transpose: bool, model: &Model) -> Result<(Price, f64), String> {
    let views @ [a, b, _] = [0, 1, sites.len() - 1].map(|position| &sites[position].view);
    let [m, k, n] = product(views, transpose)?;
    let width = a.dtype.bytes().max(b.dtype.bytes());
    let cycles = if width <= 2 { model.compute.matmul } else { model.compute.matmul_wide };
    let repeats = (m.div_ceil(CUBE_SIDE) * n.div_ceil(CUBE_SIDE))
        .saturating_mul((k * width).div_ceil(CUBE_INNER_BYTES));
    let cycles = cycles.expect("the body was checked against the model");
    let price = Price::repeats(cycles, repeats.div_ceil(model.compute.matrix_units), Unit::Matrix);
    Ok((price, 2.0 * m as f64 * k as f64 * n as f64))
}

impl ComputeJob<'_> {
    fn compute(&self, values: &mut Values, place: SourceSpan) -> Result<(), ProgramError> {
        let Some(Operands { scalar, sites }) = self.operands.as_deref() else { return Ok(()) };
        let Some((out, reads)) = sites.split_last().filter(|_| !matches!(self.price, Price::Time(_))) else {
            return Ok(());
        };
        let inputs = reads.iter().map(|site| values.read(site, place)).collect::<Result<Vec<_>, _>>()?;
        let result = match self.work.kind {
            WorkKind::Vector(function, _) => apply(function, &inputs, *scalar, out.view.elements() as usize),
            _ => {
                let transpose = matches!(self.work.kind, WorkKind::Matmul { transpose: true });
                let sides =
                    product([&reads[0].view, &reads[1].view, &out.view], transpose).unwrap_or_default();
                multiply(&inputs, sides.map(|side| side as usize), transpose)
            }
        };
        values.write(out, &result, false, place)
    }
}
