//! LoRA adapters: each pair of factors is one update, with its scale from the adapter's config.

use std::collections::HashMap;
use std::path::Path;

use gengap_core::{Error, Result, bail, refuse};
use indexmap::IndexMap;
use regex_lite::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::matrix::Update;
use super::names::unwrapped;
use super::{Tensor, config};

pub const CONFIG: &str = "adapter_config.json";
/// What the down and the up factor are called: by PEFT and loralib, by kohya, and by diffusers.
const FACTORS: [[&str; 2]; 4] = [
    [".lora_A", ".lora_B"],
    [".lora_embedding_A", ".lora_embedding_B"],
    [".lora_down", ".lora_up"],
    [".lora.down", ".lora.up"],
];
/// What shows another method in a tensor's name.
const OTHER_METHODS: [(&str, &str); 12] = [
    (".lora_magnitude_vector", "DoRA"),
    (".dora_scale", "DoRA"),
    (".lora_E", "AdaLoRA"),
    (".lora_mid", "LoCon"),
    (".weight.lora_a", "llama.cpp's LoRA"),
    (".ia3_l", "IA3"),
    (".lokr_w", "LoKr"),
    (".hada_w", "LoHa"),
    (".oft_", "OFT"),
    (".boft_", "BOFT"),
    (".vera_lambda", "VeRA"),
    (".fourierft_spectrum", "FourierFT"),
];
/// Settings with which the update is not scale·B·A, or the base not the published one.
const OTHER_SETTINGS: [&str; 6] = [
    "use_dora",
    "use_qalora",
    "target_parameters",
    "layer_replication",
    "trainable_token_indices",
    "alora_invocation_tokens",
];

#[derive(Deserialize)]
struct Config {
    peft_type: Option<String>,
    lora_alpha: Option<f64>,
    use_rslora: Option<bool>,
    alpha_pattern: Option<IndexMap<String, f64>>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

fn other_method(method: &str) -> Error {
    Error::input(format!(
        "this adapter uses {method}, and gengap reads plain LoRA; save the model that PEFT's \
         merge_and_unload() gives, and measure that"
    ))
}

impl Config {
    fn check(&self) -> Result<()> {
        let is_set = |name: &&str| {
            !matches!(self.rest.get(*name), None | Some(Value::Null | Value::Bool(false)))
        };
        let start =
            self.rest.get("init_lora_weights").and_then(Value::as_str).map(str::to_lowercase);
        let changes_base = |it: &&str| {
            ["pissa", "olora", "corda", "loftq", "lora_ga"].iter().any(|name| it.starts_with(name))
        };
        let method = self.peft_type.as_deref().filter(|it| !it.eq_ignore_ascii_case("lora"));
        let method = method
            .or(OTHER_SETTINGS.into_iter().find(is_set))
            .or(start.as_deref().filter(changes_base));
        method.map_or(Ok(()), |method| Err(other_method(method)))
    }

    /// The scale of a module's update, by its name and its rank.
    fn scales(&self) -> Result<impl Fn(&str, usize) -> Option<f64>> {
        let pattern =
            |(key, &alpha): (&String, &f64)| match Regex::new(&format!(r"^(.*\.)?({key})$")) {
                Ok(pattern) => Ok((pattern, alpha)),
                Err(error) => {
                    bail!("the alpha_pattern {key:?} of {CONFIG} cannot be read: {error}")
                }
            };
        let patterns: Vec<_> =
            self.alpha_pattern.iter().flatten().map(pattern).collect::<Result<_>>()?;
        let power = if self.use_rslora == Some(true) { 0.5 } else { 1.0 };
        Ok(move |module: &str, rank: usize| {
            let own = patterns.iter().find(|(pattern, _)| pattern.is_match(module));
            Some(own.map(|it| it.1).or(self.lora_alpha)? / (rank as f64).powf(power))
        })
    }
}

/// Takes the factors out of `tensors`, and gives the update of each module. What PEFT wrapped gets
/// its own name back.
pub fn take_updates(file: &Path, tensors: &mut Vec<Tensor>) -> Result<Vec<(String, Update)>> {
    let module = |name: &str| FACTORS.iter().position(|[down, _]| split(name, down).is_some());
    let is_adapter = is_adapter_file(file) || tensors.iter().any(|it| module(&it.name).is_some());
    let config: Option<Config> = if is_adapter { config::beside(file, CONFIG)? } else { None };
    config.iter().try_for_each(Config::check)?;
    let shown = |(sign, _): &&(&str, &str)| tensors.iter().any(|it| it.name.contains(sign));
    OTHER_METHODS.iter().find(shown).map_or(Ok(()), |(_, method)| Err(other_method(method)))?;
    let scales = config.as_ref().map(Config::scales).transpose()?;

    let named: HashMap<String, Tensor> =
        tensors.iter().map(|it| (it.name.clone(), it.clone())).collect();
    let mut updates = IndexMap::new();
    for (down, kind) in tensors.iter().filter_map(|it| Some((it, module(&it.name)?))) {
        let (stem, rest) = split(&down.name, FACTORS[kind][0]).unwrap_or_default();
        let up = named.get(&format!("{stem}{}{rest}", FACTORS[kind][1]));
        let up = up.ok_or_else(|| down.error("the other factor of its update is missing"))?;
        let rank = down.shape().first().copied().unwrap_or(0);
        let is_pair = matches!(up.shape(), [_, own, window @ ..] if *own == rank && window.iter().all(|&it| it == 1));
        if !is_pair || down.shape().len() < 2 || up.count() == 0 || down.count() == 0 {
            return Err(up.error(format!(
                "its shape {:?} does not fit the other factor's {:?}",
                up.shape(),
                down.shape()
            )));
        }
        let (name, alpha) = (unwrapped(stem), named.get(&format!("{stem}.alpha")));
        let alpha = alpha.map(Tensor::values).transpose()?.and_then(|it| it.first().copied());
        let stated = || Some(scales.as_ref()?(&name, rank)? as f32);
        let Some(scale) = alpha.map(|alpha| alpha / rank as f32).or_else(stated) else {
            refuse!(
                file,
                "it holds LoRA factors, whose scale is the lora_alpha of an {CONFIG}; put that beside it, or measure the module itself from Python"
            );
        };
        let update = match kind {
            // An embedding has its inputs first.
            1 if down.shape().len() == 2 => {
                Update { up: down.with_axes(&[1, 0]), down: up.with_axes(&[1, 0]), scale }
            }
            _ => Update { up: up.clone(), down: down.clone(), scale },
        };
        if updates.insert(name, update).is_some() {
            return Err(down.error("its layer has several adapters; save one with save_pretrained"));
        }
    }
    let is_factor = |name: &str| {
        FACTORS.as_flattened().iter().any(|it| split(name, it).is_some())
            || name
                .strip_suffix(".alpha")
                .is_some_and(|stem| updates.contains_key(&unwrapped(stem)))
    };
    tensors.retain(|it| !is_factor(&it.name) && !it.name.contains(".original_module."));
    for tensor in tensors {
        tensor.name = tensor.name.replace(".base_layer.", ".");
        if let Some((stem, rest)) = tensor.name.split_once(".modules_to_save.") {
            tensor.name = format!("{stem}.{}", rest.split_once('.').map_or(rest, |it| it.1));
        }
    }
    Ok(updates.into_iter().collect())
}

pub fn is_adapter_file(file: &Path) -> bool {
    file.file_stem().is_some_and(|stem| stem == "adapter_model")
}

/// A name before and after its part `factor`.
fn split<'a>(name: &'a str, factor: &str) -> Option<(&'a str, &'a str)> {
    name.rsplit_once(factor).filter(|(_, rest)| rest.is_empty() || rest.starts_with('.'))
}
