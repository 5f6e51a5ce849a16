//! The local learning coefficient, from Langevin dynamics around the trained weights.

use gengap_core::Result;
use gengap_core::backend::{Curvature, Objective};
use gengap_core::model::Layer;
use gengap_core::random::{normal, stream};

use super::curvature::{FAMILY, top};
use crate::probe::{Importance, Mean, Worker, affordable, parameters, tensors, tensors_mut};
use crate::{Computed, Context, Cost, Finding, Measure, skip};

/// In multiply-adds.
const BUDGET: f64 = 2e12;
const BATCH: usize = 64;
const CHAINS: usize = 4;
/// The pull towards the trained weights, unless the chains need a stronger one to mix.
const PULL: f64 = 100.0;
/// The sharpest direction is at most this many times stiffer than the pull alone makes any.
const STIFFNESS: f64 = 50.0;
/// The step, times the stiffness of the sharpest direction.
const STEP: f64 = 0.5;
/// The steps that are not counted: twice the time in which the flattest direction forgets its start.
const BURN_IN: usize = (4.0 * STIFFNESS / STEP) as usize;

pub(crate) const MEASURES: &[Measure] = &[Measure {
    id: "learning_coefficient",
    summary: "The effective number of parameters near the trained weights, halved",
    formula: "nβ·(E L(w) − L(w*)), for w drawn in proportion to exp(−nβ·L(w) − γ‖w − w*‖²/2), where \
              L is the mean training loss, w* the trained weights and β = 1/ln n",
    source: "Lau, Furman, Wang, Murfet and Wei 2023, \"The Local Learning Coefficient\" (arXiv \
             2308.12108)",
    notes: "By Langevin dynamics in four chains, whose spread gives the standard error. γ is 100, or \
            a fiftieth of nβ·hessian_top if that is more, so that the chains mix; `gamma` records \
            it. Directions flatter than γ/nβ count for less than a half, so compare values at \
            like γ. It is skipped where the loss falls nearby, as it does away from a minimum. \
            It takes thousands of gradients, so --all leaves it out; name it in --only.",
    invariances: &[],
    cost: Cost::Named,
    compute: learning_coefficient,
    ..FAMILY
}];

struct Chain<'a> {
    centre: &'a [Layer],
    /// The gradient of the mean loss at the centre.
    gradient: &'a [Layer],
    importance: &'a Importance,
    loss: Objective,
    /// nβ, γ and the step.
    scales: [f64; 3],
    steps: usize,
    seed: u64,
}

fn learning_coefficient(context: &Context) -> Computed<Finding> {
    let (backend, loss, n) = (context.backend()?, context.objective()?, context.examples()?);
    let sharpest = top(context, Curvature::Hessian)?.value().unwrap_or(f64::NAN);
    if n < 3.0 || !sharpest.is_finite() {
        return skip("needs three examples and a finite curvature");
    }
    let (centre, importance) = (backend.parameters()?, context.importance()?);
    let cold = n / n.ln();
    let gamma = PULL.max(cold * sharpest / STIFFNESS);
    let step = STEP / (cold * sharpest.max(0.0) + gamma);

    let mut workers = context.workers("the learning coefficient")?;
    let mut gradient: Vec<Layer> = centre.iter().map(Layer::zeroed).collect();
    let all = importance.sample(usize::MAX).members;
    let jobs =
        Vec::from_iter(all.chunks(all.len().div_ceil(if workers.is_remote() { 1 } else { 16 })));
    let work = |worker: &mut Worker, job: usize| {
        worker.clear_sums();
        worker.add_gradient(None, loss, jobs[job])
    };
    workers.run(jobs.len(), work, |worker, _| {
        let pairs = tensors_mut(&mut gradient).flatten().zip(tensors(&worker.sums).flatten());
        pairs.for_each(|(mean, sum)| *mean += sum / n as f32);
    })?;

    let cost = (6 * BATCH) as f64 * backend.forward_cost() + 200.0 * parameters(centre) as f64;
    let steps = affordable(BUDGET, CHAINS as f64 * cost, [0, 8 * BURN_IN]).max(2 * BURN_IN);
    let (scales, seed) = ([cold, gamma, step], context.options.seed);
    let chain =
        Chain { centre, gradient: &gradient, importance: &importance, loss, scales, steps, seed };
    let mut mean = Mean::default();
    loop {
        let (done, observer) = (mean.count, context.observer);
        let work = |worker: &mut Worker, job| chain.run(worker, done + job, &|| observer.check());
        workers.expect(2);
        workers.run(CHAINS, work, |_, found| mean.add(found))?;
        let is_rough = |wanted: f64| mean.standard_error() > wanted * mean.value;
        if !(mean.value > 0.0
            && mean.count < 64 * CHAINS
            && context.options.tolerance.is_some_and(is_rough))
        {
            break;
        }
    }
    if mean.value <= 0.0 {
        return skip("the loss is lower around the weights than at them, so they are no minimum");
    }
    let finding = Finding::of(mean.value).standard_error(mean.standard_error());
    Ok(finding
        .detail("gamma", gamma)
        .detail("step", step)
        .detail("steps", steps)
        .detail("chains", mean.count))
}

impl Chain<'_> {
    /// One chain's estimate.
    ///
    /// A batch's loss and gradient are taken less the same batch's at the centre, which removes
    /// nearly all of their noise. Each step takes the mean of two successive draws (Leimkuhler and
    /// Matthews 2013), which samples a quadratic loss exactly at any stable step.
    fn run(
        &self,
        worker: &mut Worker,
        index: usize,
        check: &(dyn Fn() -> Result<()> + Sync),
    ) -> Result<f64> {
        let (stream, [cold, gamma, step]) =
            (&mut stream(self.seed, "langevin", index as u64), self.scales);
        let (mut weights, n) = (self.centre.to_vec(), self.importance.examples() as f64);
        let mut noise = Vec::from_iter((0..parameters(self.centre)).map(|_| normal(stream) as f32));
        let mut rise = 0.0;
        for number in 0..self.steps {
            check()?;
            let mut batch = Vec::from_iter((0..BATCH).map(|_| self.importance.draw(stream)));
            batch.iter_mut().for_each(|member| member.weight /= n * BATCH as f64);
            worker.clear_sums();
            let here = worker.add_gradient(Some(&weights), self.loss, &batch)?;
            batch.iter_mut().for_each(|member| member.weight = -member.weight);
            let change = here + worker.add_gradient(None, self.loss, &batch)?;
            rise += if number < BURN_IN { 0.0 } else { change };
            let [centre, gradient, change] =
                [self.centre, self.gradient, &worker.sums].map(|it| tensors(it).flatten());
            let known = centre.zip(gradient.zip(change)).zip(&mut noise);
            for (weight, ((centre, (gradient, change)), last)) in
                tensors_mut(&mut weights).flatten().zip(known)
            {
                let force =
                    cold * f64::from(gradient + change) + gamma * f64::from(*weight - centre);
                let draw = normal(stream) as f32;
                let kick = f64::from(std::mem::replace(last, draw) + draw) * step.sqrt();
                *weight += (0.5 * (kick - step * force)) as f32;
            }
        }
        Ok(cold * rise / (self.steps - BURN_IN) as f64)
    }
}

#[cfg(test)]
mod tests {
    use gengap_core::random::{normal, stream};
    use gengap_core::{Dataset, Inputs, Targets};

    use crate::probe::cases::{Case, dense};

    /// An exact fit of 20,000 targets by these layers, on inputs of which `rank` of 12 vary.
    fn coefficient(rank: usize) -> (f64, f64) {
        let (n, stream) = (20_000, &mut stream(0, "inputs", 0));
        let value = |at: usize| if at % 12 < rank { normal(stream) as f32 } else { 0.0 };
        let inputs = Vec::from_iter((0..12 * n).map(value));
        let values = inputs.chunks(12).map(|row| row.iter().sum()).collect();
        let mut case = Case::chain(vec![dense(1, &[1.0; 12])], vec![0.0; 12], vec![0]);
        let targets = Targets::Values { values, width: 1 };
        case.data = Dataset::new(vec![12], Inputs::Floats(inputs), targets).unwrap();
        let found = case.measure("learning_coefficient");
        (found.value.unwrap(), found.details["gamma"].as_f64().unwrap())
    }

    /// Each direction in which the loss curves counts ½·a/(a + γ), where a = 2nβ. The others are
    /// parameters too, and count nothing.
    #[test]
    fn least_squares_has_half_its_rank() {
        for rank in [12, 4] {
            let ((found, gamma), stiffness) = (coefficient(rank), 40_000.0 / 20_000_f64.ln());
            let wanted = 0.5 * rank as f64 * stiffness / (stiffness + gamma);
            assert!((found / wanted - 1.0).abs() < 0.05, "{found} is not {wanted}");
        }
    }
}
