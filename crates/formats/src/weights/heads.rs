//! Which of its base's heads the model behind an adapter has.

use std::path::Path;

use gengap_core::Result;
use serde::Deserialize;

use super::{config, lora};

/// How the classes of transformers end that predict tokens.
const LANGUAGE_MODELS: [&str; 4] = ["LM", "HeadModel", "Generation", "PreTraining"];
/// What the names of their heads start with.
const TOKEN_HEADS: &str = "cls discriminator_predictions embed_out generator_lm_head \
    generator_predictions lm_head lm_predictions mask_predictions predictions proj_out \
    sop_classifier vocab_projector vocab_transform";
/// PEFT's tasks, with the ending of their classes.
const TASKS: [(&str, &str); 6] = [
    ("CAUSAL_LM", "ForCausalLM"),
    ("SEQ_2_SEQ_LM", "ForConditionalGeneration"),
    ("SEQ_CLS", "ForSequenceClassification"),
    ("TOKEN_CLS", "ForTokenClassification"),
    ("QUESTION_ANS", "ForQuestionAnswering"),
    ("FEATURE_EXTRACTION", "Model"),
];
const UNPOOLED: [&str; 3] = ["TokenClassification", "QuestionAnswering", "ImageClassification"];

/// What an adapter's config says of the model that it was trained in.
#[derive(Default, Deserialize)]
pub struct Adapted {
    task_type: Option<String>,
    auto_mapping: Option<Mapping>,
    ensure_weight_tying: Option<bool>,
}

#[derive(Deserialize)]
struct Mapping {
    base_model_class: String,
    parent_library: String,
}

#[derive(Deserialize)]
struct Base {
    architectures: Option<Vec<String>>,
}

impl Adapted {
    pub fn of(adapter: &Path) -> Result<Self> {
        Ok(config::beside(adapter, lora::CONFIG)?.unwrap_or_default())
    }

    /// Its class in transformers, or the ending of that.
    fn class(&self) -> Option<&str> {
        let mapping = self.auto_mapping.as_ref();
        let own = mapping.filter(|it| it.parent_library.starts_with("transformers."));
        let task = TASKS.iter().find(|it| Some(it.0) == self.task_type.as_deref());
        own.map(|it| &*it.base_model_class).or(task.map(|it| it.1))
    }

    pub fn keeps_ties(&self) -> bool {
        self.ensure_weight_tying == Some(true)
    }

    /// Whether it has the head of a `base` that predicts tokens.
    pub fn predicts_tokens(&self, base: &Path) -> Result<bool> {
        let classes = config::beside::<Base>(base, "config.json")?.and_then(|it| it.architectures);
        Ok(classes.iter().flatten().any(|it| is_language_model(it))
            && self.class().is_none_or(is_language_model))
    }

    /// Whether it lacks the base's `layer`. `own` names the adapter's whole layers.
    pub fn lacks(&self, layer: &str, own: &[&str]) -> bool {
        let Some(class) = self.class().filter(|it| !is_language_model(it)) else { return false };
        // RoBERTa's classifier takes the pooler's place.
        let is_unpooled =
            UNPOOLED.iter().any(|it| class.ends_with(it)) || own.contains(&"classifier.out_proj");
        TOKEN_HEADS.split(' ').any(|it| layer.split('.').next() == Some(it))
            || is_unpooled && layer.split('.').any(|it| it == "pooler")
    }
}

fn is_language_model(class: &str) -> bool {
    LANGUAGE_MODELS.iter().any(|it| class.ends_with(it))
}
