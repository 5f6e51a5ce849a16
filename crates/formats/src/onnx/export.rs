//! Writing a network as ONNX, with its normalization in front.

use std::collections::HashMap;
use std::io::{self, Write};

use gengap_core::model::{
    Activation, Model, Normalization, Operation, Pooling, Preprocessing, Window,
};
use gengap_core::{Error, Loss, Result, bail};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::proto::{self, attribute_type, data_type};
use super::value::Value;
use crate::safetensors::write_values;

/// Old enough for every runtime in use, and the version of the IR that came with it.
const OPSET: i64 = 13;
const IR_VERSION: i64 = 7;
/// The key of the [`Description`] in the model's metadata.
const KEY: &str = "gengap.network";
const FORMAT: u32 = 1;
const INPUT: &str = "input";
const NORMALIZED: &str = "normalized";
const OUTPUT: &str = "output";

/// What the graph alone does not tell, so that an export reads back as the same model.
#[derive(Serialize, Deserialize)]
pub(super) struct Description {
    format: u32,
    /// The value at which the normalization ends and the network starts.
    pub start: Option<String>,
    loss: Option<Loss>,
    preprocessing: Preprocessing,
}

impl Description {
    pub fn of(model: &proto::Model) -> Result<Option<Self>> {
        let Some(text) = proto::lookup(&model.metadata_props, KEY) else { return Ok(None) };
        let own = serde_json::from_str::<Self>(text).ok().filter(|own| own.format <= FORMAT);
        let cause = "its description of the network is damaged, or from a newer gengap";
        own.map(Some).ok_or_else(|| Error::input(cause))
    }

    /// Whether `graph` still starts with just the normalization that this describes. Another tool
    /// may have rewritten it and kept the metadata.
    pub fn fits(&self, graph: &proto::Graph, stored: &HashMap<&str, Value>) -> bool {
        let Some(start) = &self.start else { return true };
        let backwards: Vec<(&str, &[f32])> = match &self.preprocessing.normalization {
            Normalization::None => Vec::new(),
            Normalization::Divide { by } => vec![("Div", std::slice::from_ref(by))],
            Normalization::Standard { mean, deviation } => vec![("Div", deviation), ("Sub", mean)],
        };
        let first = backwards.into_iter().try_fold(start, |name, (operator, values)| {
            let node = graph.node.iter().find(|node| node.output.contains(name))?;
            let [input, constant] = &node.input[..] else { return None };
            let is_same = stored.get(&**constant)?.weights().is_ok_and(|found| found == values);
            (node.op_type == operator && is_same).then_some(input)
        });
        graph.input.iter().any(|input| Some(&input.name) == first)
    }

    pub fn restore(self, model: &mut Model) {
        (model.loss, model.preprocessing) = (self.loss, self.preprocessing);
    }
}

/// A network that is ready to be written. The weights are not copied until then.
pub struct Export<'a> {
    model: proto::Model,
    /// The values of each initializer.
    values: Vec<&'a [f32]>,
}

impl<'a> Export<'a> {
    /// Fails on an operation that gengap's own architectures do not have.
    pub fn new(model: &'a Model) -> Result<Self> {
        let mut writer = Writer::default();
        let input = model.graph.input_shape();
        let start = match &model.preprocessing.normalization {
            Normalization::None => INPUT,
            Normalization::Divide { by } => {
                let by = writer.store("divisor", &[], std::slice::from_ref(by));
                writer.node("Div", vec![INPUT.into(), by], NORMALIZED, Vec::new());
                NORMALIZED
            }
            Normalization::Standard { mean, deviation } => {
                let mean = writer.store("mean", input, mean);
                let deviation = writer.store("deviation", input, deviation);
                writer.node("Sub", vec![INPUT.into(), mean], "centred", Vec::new());
                writer.node("Div", vec!["centred".into(), deviation], NORMALIZED, Vec::new());
                NORMALIZED
            }
        };
        let name = |node: usize| match node {
            0 => start.to_owned(),
            _ if node == model.graph.output() => OUTPUT.to_owned(),
            _ => format!("{}.output", node - 1),
        };
        for (index, node) in model.graph.nodes().iter().enumerate().skip(1) {
            let mut inputs: Vec<String> = node.inputs.iter().map(|&input| name(input)).collect();
            if let Some(layer) = node.operation.layer().map(|layer| &model.layers[layer]) {
                let (name, shape) = (&layer.name, &layer.shape);
                inputs.push(writer.store(&format!("{name}.weight"), shape, &layer.weight));
                let bias = layer.bias.iter();
                inputs.extend(
                    bias.map(|bias| writer.store(&format!("{name}.bias"), &shape[..1], bias)),
                );
            }
            let (operator, attributes) = operator(&node.operation)?;
            writer.node(operator, inputs, &name(index), attributes);
        }

        let description = Description {
            format: FORMAT,
            start: (start != INPUT).then(|| start.to_owned()),
            loss: model.loss,
            preprocessing: model.preprocessing.clone(),
        };
        let description = serde_json::to_string(&description).map_err(Error::failed)?;
        let graph = proto::Graph {
            name: "gengap".to_owned(),
            input: vec![batch_of(INPUT, input)],
            output: vec![batch_of(OUTPUT, &[model.graph.outputs()])],
            ..writer.graph
        };
        let model = proto::Model {
            ir_version: IR_VERSION,
            producer_name: "gengap".to_owned(),
            producer_version: env!("CARGO_PKG_VERSION").to_owned(),
            graph: Some(graph),
            opset_import: vec![proto::OperatorSet { domain: String::new(), version: OPSET }],
            metadata_props: vec![entry(KEY, description)],
        };
        Ok(Self { model, values: writer.values })
    }

    /// Whether the weights need a file of their own, since a protobuf message ends at 2 GiB.
    pub fn needs_external_data(&self) -> bool {
        let weights: usize = self.values.iter().map(|values| size_of_val(*values) + 16).sum();
        weights + self.model.encoded_len() >= i32::MAX as usize
    }

    /// Writes the model. With `external`, the name of a file beside it that
    /// [`Self::write_external_data`] fills, the weights stay out of it.
    pub fn write(&self, out: &mut dyn Write, external: Option<&str>) -> io::Result<()> {
        let (mut model, mut offset) = (self.model.clone(), 0);
        let tensors = model.graph.iter_mut().flat_map(|graph| &mut graph.initializer);
        for (tensor, &values) in tensors.zip(&self.values) {
            let length = size_of_val(values);
            if let Some(file) = external {
                tensor.data_location = proto::EXTERNAL;
                tensor.external_data =
                    vec![entry("location", file), entry("offset", offset), entry("length", length)];
                offset += length;
            } else {
                let mut bytes = Vec::with_capacity(length);
                write_values(&mut bytes, values)?;
                tensor.raw_data = bytes.into();
            }
        }
        out.write_all(&model.encode_to_vec())
    }

    pub fn write_external_data(&self, out: &mut dyn Write) -> io::Result<()> {
        self.values.iter().try_for_each(|values| write_values(out, values))
    }
}

#[derive(Default)]
struct Writer<'a> {
    graph: proto::Graph,
    values: Vec<&'a [f32]>,
}

impl<'a> Writer<'a> {
    /// Adds an initializer, and gives its name.
    fn store(&mut self, name: &str, shape: &[usize], values: &'a [f32]) -> String {
        self.values.push(values);
        self.graph.initializer.push(proto::TensorProto {
            name: name.to_owned(),
            dims: shape.iter().map(|&size| size as i64).collect(),
            data_type: data_type::FLOAT,
            ..Default::default()
        });
        name.to_owned()
    }

    fn node(
        &mut self,
        operator: &str,
        input: Vec<String>,
        output: &str,
        attribute: Vec<proto::Attribute>,
    ) {
        let (name, op_type) =
            (format!("{operator}_{}", self.graph.node.len()), operator.to_owned());
        let output = vec![output.to_owned()];
        self.graph.node.push(proto::Node {
            name,
            op_type,
            input,
            output,
            attribute,
            ..Default::default()
        });
    }
}

fn operator(operation: &Operation) -> Result<(&'static str, Vec<proto::Attribute>)> {
    let attribute =
        |name: &str, r#type| proto::Attribute { name: name.into(), r#type, ..Default::default() };
    let integer = |name, value: usize| proto::Attribute {
        i: Some(value as i64),
        ..attribute(name, attribute_type::INT)
    };
    let integers = |name, values: &[usize]| proto::Attribute {
        ints: values.iter().map(|&value| value as i64).collect(),
        ..attribute(name, attribute_type::INTS)
    };
    let sliding = |window: &Window| {
        vec![
            integers("kernel_shape", &window.kernel),
            integers("strides", &window.stride),
            integers("dilations", &window.dilation),
            integers("pads", &[window.before, window.after].concat()),
        ]
    };
    Ok(match operation {
        Operation::Dense { .. } => ("Gemm", vec![integer("transB", 1)]),
        Operation::Convolution { window, groups, .. } => {
            ("Conv", [sliding(window), vec![integer("group", *groups)]].concat())
        }
        Operation::Pool { pooling: Pooling::Max, window } => ("MaxPool", sliding(window)),
        Operation::Activation(Activation::Relu) => ("Relu", Vec::new()),
        Operation::Reshape { shape } if shape.len() == 1 => ("Flatten", Vec::new()),
        _ => bail!("only dense layers, convolutions, ReLU and max pooling can be exported"),
    })
}

fn entry(key: &str, value: impl ToString) -> proto::Entry {
    proto::Entry { key: key.to_owned(), value: value.to_string() }
}

/// Any number of examples of this shape.
fn batch_of(name: &str, shape: &[usize]) -> proto::ValueInfo {
    let batch = proto::Dimension { dim_value: None, dim_param: Some("batch".to_owned()) };
    let fixed = |&size: &usize| proto::Dimension { dim_value: Some(size as i64), dim_param: None };
    let shape = proto::Shape { dim: [batch].into_iter().chain(shape.iter().map(fixed)).collect() };
    let tensor = proto::TensorType { elem_type: data_type::FLOAT, shape: Some(shape) };
    proto::ValueInfo {
        name: name.to_owned(),
        r#type: Some(proto::Type { tensor_type: Some(tensor) }),
    }
}
