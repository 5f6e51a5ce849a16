//! What a measure's function is given: the subject, and work that measures share.

mod pass;

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use gengap_core::backend::{Backend, Objective};
use gengap_core::model::{Layer, LayerStore, Model};
use gengap_core::{Dataset, Loss, Observer};
pub(crate) use pass::{MARGIN_SHARE, Pass, SampleMargin, TrainPass, confidence, fill_scores};

use crate::layers::{LayerNorms, Wanted, survey};
use crate::probe::{Budget, Importance, Sample, Workers, labels};
use crate::{Computed, Finding, Need, Options, Part, Subject, skip};

/// With a tolerance, the size of the first sample of many examples.
const FIRST_SAMPLE: usize = 256;
const NO_DATA: &str = "needs the training data; give --data";
pub(crate) const NO_INIT: &str = "needs the initial weights; give --init";

/// Work that several measures need. [`Context::shared`] does it once, on first use.
pub(crate) trait Shared: Sized + 'static {
    fn compute(context: &Context) -> Computed<Self>;
}

/// Measures run one after another, each as parallel inside as it likes. The context is not `Sync`
/// on purpose: a rayon task that waited for shared work could be the very thread that owes it.
/// Take what a parallel loop needs out of the context first.
pub(crate) struct Context<'a> {
    pub subject: Subject<'a>,
    pub options: &'a Options,
    pub observer: &'a dyn Observer,
    pub budget: Budget,
    /// What each of the measures needs that are asked for.
    needs: Vec<&'static [Need]>,
    backends: [Option<Box<dyn Backend + 'a>>; 2],
    done: RefCell<HashMap<TypeId, Box<dyn Any>>>,
}

impl<'a> Context<'a> {
    pub fn new(
        subject: Subject<'a>,
        options: &'a Options,
        needs: Vec<&'static [Need]>,
        observer: &'a dyn Observer,
    ) -> Self {
        let backends = subject.examples().map(|data| Some(subject.network()?.on(data?)));
        let budget = Budget::starting_now(options.budget);
        Self { subject, options, observer, budget, needs, backends, done: RefCell::default() }
    }

    /// The result of `T`'s work, or its reason for failing; either is remembered.
    pub fn shared<T: Shared>(&self) -> Computed<Rc<T>> {
        let key = TypeId::of::<T>();
        if let Some(done) = self.done.borrow().get(&key).and_then(|done| done.downcast_ref()) {
            return Computed::clone(done);
        }
        let result = T::compute(self).map(Rc::new);
        self.done.borrow_mut().insert(key, Box::new(result.clone()));
        result
    }

    pub fn model(&self) -> Computed<&'a Model> {
        match self.subject {
            Subject::Model { model, .. } => Ok(model),
            Subject::Weights { no_graph, .. } => skip(no_graph),
        }
    }

    /// The weights, whether or not the graph is known.
    pub fn store(&self) -> &'a dyn LayerStore {
        self.subject.weights().0
    }

    /// The initial weights, whether or not the graph is known.
    pub fn init_store(&self) -> Option<&'a dyn LayerStore> {
        self.subject.weights().1
    }

    /// The initial weights of a network whose graph is known.
    pub fn init(&self) -> Computed<&'a [Layer]> {
        self.require(Need::Init)?;
        self.model()?.init.as_deref().map_or_else(|| skip(NO_INIT), Ok)
    }

    pub fn train(&self) -> Computed<&'a Dataset> {
        match self.subject {
            Subject::Model { train, .. } => train.map_or_else(|| skip(NO_DATA), Ok),
            Subject::Weights { no_graph, .. } => skip(no_graph),
        }
    }

    /// What runs the network on its training examples and on its test examples.
    pub fn backends(&self) -> [Option<&dyn Backend>; 2] {
        self.backends.each_ref().map(|backend| backend.as_deref())
    }

    /// What runs the network on its training examples, whether or not the graph is known.
    pub fn backend(&self) -> Computed<&dyn Backend> {
        self.backends()[0].map_or_else(|| self.train().and(skip(NO_DATA)), Ok)
    }

    /// Workers that run it. `task` names their bar of progress.
    pub fn workers(&self, task: &'static str) -> Computed<Workers<'_>> {
        Ok(Workers::new(task, self.backend()?, self.observer, self.budget)?)
    }

    /// What samples of the training examples are drawn from.
    pub fn importance(&self) -> Computed<Importance> {
        let pass = &self.shared::<TrainPass>()?.0;
        let sizes = match self.objective()? {
            Some(Loss::CrossEntropy) => {
                pass.margins.iter().map(|m| 1.0 / (1.0 + m.min(50.0).exp())).collect()
            }
            _ => vec![1.0; pass.tally.predictions],
        };
        Ok(Importance::new(&sizes, self.options.seed))
    }

    /// What `find` gives on a sample of `count` examples. With a tolerance the sample starts small, and
    /// grows until the standard error is within that.
    pub fn sampled(
        &self,
        mut count: usize,
        mut find: impl FnMut(&Sample) -> Computed<Finding>,
    ) -> Computed<Finding> {
        let (importance, tolerance) = (self.importance()?, self.options.tolerance);
        if tolerance.is_some() && importance.examples() >= 16 * FIRST_SAMPLE {
            count = count.min(FIRST_SAMPLE);
        }
        loop {
            let sample = importance.sample(count);
            let found = find(&sample)?;
            match tolerance.zip(found.relative_error()).map(|(wanted, error)| error / wanted) {
                Some(excess) if excess > 1.0 && !sample.is_everything() => {
                    count = (count as f64 * (1.5 * excess * excess).max(2.0)) as usize;
                }
                _ => return Ok(found),
            }
        }
    }

    /// The loss whose derivatives are measured.
    pub fn objective(&self) -> Computed<Objective> {
        Ok(Some(self.loss()?).filter(|_| !self.options.has_own_loss))
    }

    /// n, the number of training examples.
    pub fn examples(&self) -> Computed<f64> {
        Ok(self.backend()?.targets().len() as f64)
    }

    pub fn has_biases(&self) -> Computed<bool> {
        let model = self.model()?;
        let mut layers = model.layers.iter().chain(model.init.iter().flatten());
        Ok(layers.any(|layer| layer.bias.is_some()))
    }

    /// Every layer's norms. A costly part is there only if a measure declares [`Need::Norms`].
    pub fn layers(&self) -> Computed<Rc<Vec<LayerNorms>>> {
        self.shared()
    }

    /// The number of classes that the network tells apart.
    pub fn classes(&self) -> Computed<usize> {
        let backend = self.backend()?;
        if self.options.has_own_loss && backend.targets().classes().is_none() {
            return skip("needs one class for each example");
        }
        labels(backend.targets()).map(|_| backend.outputs().max(2))
    }

    /// The training loss: the model's own where that is known, else the task's usual one.
    pub fn loss(&self) -> Computed<Loss> {
        let own = match self.subject {
            Subject::Model { model, .. } => model.loss,
            Subject::Weights { supplied, .. } => supplied.and_then(|given| given.loss),
        };
        let any = self.backends().into_iter().flatten().next();
        Ok(match any.map_or_else(|| self.backend(), Ok)?.targets().classes() {
            Some(_) => own.unwrap_or(Loss::CrossEntropy),
            None => Loss::Squared,
        })
    }

    /// γ, which is positive.
    pub fn margin(&self) -> Computed<f64> {
        if let Some(given) = self.options.margin {
            return Ok(given);
        }
        match self.shared::<SampleMargin>()?.0 {
            margin if margin > 0.0 => Ok(margin),
            margin => skip(format_args!(
                "the margin γ = {margin:.3} is not positive, as 5% or more of its examples are missed; \
                 --margin sets another"
            )),
        }
    }

    pub fn require(&self, need: Need) -> Computed<()> {
        let hidden_layers = || {
            let model = self.model()?;
            if !model.graph.is_dense_relu_chain() {
                return skip(format_args!("needs {}", Need::DenseRelu));
            }
            Ok(model.layers.len() - 1)
        };
        match need {
            Need::Graph => self.model().map(drop),
            Need::Data => self.backend().map(drop),
            Need::Classes => self.classes().map(drop),
            Need::Margin => self.margin().map(drop),
            Need::SomeInit => self.init_store().map_or_else(|| skip(NO_INIT), |_| Ok(())),
            Need::Init => {
                let init = self.init_store().map_or_else(|| skip(NO_INIT), Ok)?;
                let new =
                    (0..init.count()).find(|&at| !init.has(at)).map(|at| self.store().name(at));
                new.map_or(Ok(()), |name| {
                    skip(format_args!("needs every layer's initial weights, and {name:?} has none"))
                })
            }
            Need::DenseRelu => hidden_layers().map(drop),
            Need::HiddenLayers(wanted) => match hidden_layers()? {
                found if found == wanted => Ok(()),
                found => skip(format_args!("needs {need}, and this one has {found}")),
            },
            Need::OneOutput => match self.model()?.graph.outputs() {
                1 => Ok(()),
                _ => skip("needs one output: regression, or two classes with --loss squared"),
            },
            Need::Norms(_) => Ok(()),
        }
    }

    /// The parts of the visit to each layer that the record or a computable measure will read.
    fn wanted(&self) -> Wanted {
        let met = |needs: &&[Need]| needs.iter().all(|&need| self.require(need).is_ok());
        let needs = self.needs.iter().copied().filter(met);
        let needs: Vec<Need> = needs.flatten().copied().collect();
        let wants = |part| needs.contains(&Need::Norms(part));
        let whole_record = self.options.only.is_empty();
        Wanted {
            spectral: true,
            spectrum: whole_record || wants(Part::Spectrum),
            power_law: whole_record || wants(Part::PowerLaw),
            spectral_distance: wants(Part::SpectralDistance),
            init_spectral: wants(Part::InitSpectral),
            upper: wants(Part::UpperBounds),
            diagnosis: whole_record,
            large: self.options.all,
        }
    }
}

impl Shared for Vec<LayerNorms> {
    fn compute(context: &Context) -> Computed<Self> {
        let (store, init) = (context.store(), context.init_store());
        let graph = context.model().ok().map(|model| &model.graph);
        Ok(survey(store, init, graph, context.wanted(), context.observer)?)
    }
}
