//! One weight matrix of a file, with its bias, before it is read.

use gengap_core::Result;
use gengap_core::model::Layer;
use gengap_kernels::vectorized;

use super::Tensor;
use crate::source::room_for;

/// How `torch.nn.utils` makes a weight from the tensor that is stored in its place.
#[derive(Clone)]
pub enum Recipe {
    /// Weight norm: `length · stored / ‖stored‖`, over the axes on which `length` has size 1.
    Normed { length: Tensor },
    /// Pruning: `stored · mask`.
    Pruned { mask: Tensor },
    /// Spectral norm: `stored / (leftᵀ · stored · right)`, with the rows along one of `axes`. That
    /// is the second in a transposed convolution or with `dim=1`, and the file does not say which it holds.
    Spectral { left: Tensor, right: Tensor, axes: Vec<usize> },
}

/// A low-rank update, `scale · up · down`. Any window belongs to `down`.
#[derive(Clone)]
pub struct Update {
    pub up: Tensor,
    pub down: Tensor,
    pub scale: f32,
}

impl Update {
    /// `scale · up` and `down`.
    pub fn factors(&self) -> Result<[Layer; 2]> {
        let [mut up, down] = [&self.up, &self.down]
            .map(|it| Matrix::plain(it.name.clone(), it.clone(), None).read());
        up.iter_mut().flat_map(|up| &mut up.weight).for_each(|value| *value *= self.scale);
        Ok([up?, down?])
    }

    pub fn shape(&self) -> Vec<usize> {
        [&self.up.shape()[..1], &self.down.shape()[1..]].concat()
    }

    /// The update, added to `base` if there is one.
    pub fn applied(&self, base: Option<Tensor>) -> Tensor {
        let own = self.clone();
        self.up.derive(self.shape(), move || {
            let [up, down] = own.factors()?;
            let (columns, count) = (down.columns(), up.rows().saturating_mul(down.columns()));
            let mut all = base.as_ref().map_or_else(|| room_for(count), Tensor::values)?;
            all.resize(count, 0.0);
            let mut sum = vec![0.0; columns];
            vectorized!({
                for (row, factors) in all.chunks_mut(columns).zip(up.weight.chunks(up.columns())) {
                    sum.fill(0.0);
                    for (factor, line) in factors.iter().zip(down.weight.chunks(columns)) {
                        sum.iter_mut().zip(line).for_each(|(sum, value)| *sum += factor * value);
                    }
                    row.iter_mut().zip(&sum).for_each(|(value, sum)| *value += sum);
                }
            });
            Ok(all)
        })
    }
}

#[derive(Clone)]
pub struct Matrix {
    /// The layer's name.
    pub name: String,
    pub weight: Tensor,
    pub recipe: Option<Recipe>,
    pub bias: Option<Tensor>,
    pub bias_mask: Option<Tensor>,
    /// Whether the file has it in another layout.
    pub is_turned: bool,
    /// What an adapter put into `weight`.
    pub update: Option<Update>,
}

impl Matrix {
    pub fn plain(name: String, weight: Tensor, bias: Option<Tensor>) -> Self {
        Self { name, weight, recipe: None, bias, bias_mask: None, is_turned: false, update: None }
    }

    pub fn shape(&self) -> &[usize] {
        self.weight.shape()
    }

    /// The weight, with its recipe applied.
    pub fn effective(&self) -> Tensor {
        let own = Self { bias: None, ..self.clone() };
        match self.recipe {
            None => own.weight,
            Some(_) => self.weight.derive(self.shape().to_vec(), move || Ok(own.read()?.weight)),
        }
    }

    pub fn read(&self) -> Result<Layer> {
        let mut weight = self.weight.values()?;
        match &self.recipe {
            None => {}
            Some(Recipe::Normed { length }) => normalize(&mut weight, self.shape(), length)?,
            Some(Recipe::Pruned { mask }) => prune(&mut weight, mask)?,
            Some(Recipe::Spectral { left, right, axes }) => {
                let (left, right) = (left.values()?, right.values()?);
                let along = |&axis: &usize| -> f64 {
                    let run = self.shape()[axis + 1..].iter().product();
                    let parts = weight.chunks(run).enumerate().map(|(index, part)| {
                        let pairs = part.iter().zip(&right[index / left.len() * run..]);
                        let dot: f64 = pairs.map(|(&w, &v)| f64::from(w) * f64::from(v)).sum();
                        f64::from(left[index % left.len()]) * dot
                    });
                    parts.sum()
                };
                // The vectors are the top singular pair only of the matrix that they were fitted to.
                // Before the first pass they are random, and a dense layer then has its usual axis.
                let squares: f64 = weight.iter().map(|&it| f64::from(it).powi(2)).sum();
                let is_fitted = |norm: f64| norm > 0.9 * (squares / left.len() as f64).sqrt();
                let norms = axes.iter().map(along).enumerate();
                let norms = norms
                    .filter(|&(at, norm)| at == 0 || self.shape().len() > 2 || is_fitted(norm));
                let norm = norms.map(|it| it.1).fold(f64::NEG_INFINITY, f64::max);
                weight.iter_mut().for_each(|value| *value /= norm as f32);
            }
        }
        if self.recipe.is_some() && !weight.iter().all(|value| value.is_finite()) {
            return Err(self.weight.error("the weight that it stands for is not finite"));
        }
        let mut bias = self.bias.as_ref().map(Tensor::values).transpose()?;
        if let (Some(bias), Some(mask)) = (&mut bias, &self.bias_mask) {
            prune(bias, mask)?;
        }
        Ok(Layer { name: self.name.clone(), shape: self.shape().to_vec(), weight, bias })
    }
}

fn prune(values: &mut [f32], mask: &Tensor) -> Result<()> {
    values.iter_mut().zip(mask.values()?).for_each(|(value, kept)| *value *= kept);
    Ok(())
}

fn normalize(weight: &mut [f32], shape: &[usize], length: &Tensor) -> Result<()> {
    let lengths = length.values()?;
    let axis = length.shape().iter().position(|&size| size > 1).unwrap_or(0);
    let run = shape[axis + 1..].iter().product();
    let mut squares = vec![0.0; lengths.len()];
    for (index, values) in weight.chunks(run).enumerate() {
        squares[index % lengths.len()] += values.iter().map(|&v| f64::from(v).powi(2)).sum::<f64>();
    }
    for (index, values) in weight.chunks_mut(run).enumerate() {
        let unit = index % lengths.len();
        let scale = (f64::from(lengths[unit]) / squares[unit].sqrt()) as f32;
        values.iter_mut().for_each(|value| *value *= scale);
    }
    Ok(())
}
