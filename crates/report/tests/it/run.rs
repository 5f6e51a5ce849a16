use gengap_core::Record;
use gengap_report::table;

fn page(record: &Record) -> String {
    gengap_report::page(record, |_| None)
}
use serde_json::{Value, json};

fn record(mut fields: Value) -> Record {
    fields["format"] = json!(1);
    serde_json::from_value::<Record>(fields).unwrap().migrated()
}

fn classifier(measures: Value) -> Record {
    record(json!({
        "spec": {"arch": "mlp:24", "data": "digits", "delta": 0.05},
        "classes": 10,
        "train": {"examples": 1200, "loss": 0.02, "error": 0.001},
        "test": {"examples": 597, "loss": 0.31, "error": 0.07},
        "gap": {"loss": 0.29, "error": 0.069},
        "history": [{"epoch": 1, "loss": 2.1, "seconds": 0.1}, {"epoch": 2, "loss": 0.02, "seconds": 0.1}],
        "measures": measures,
    }))
}

fn bound(status: &str, value: f64) -> Value {
    json!({"status": status, "value": value, "log10": value.log10(), "vacuous": value >= 0.9})
}

/// The table's text without its line breaks, and the page.
fn both(record: &Record) -> [String; 2] {
    [table(record).replace('\n', " "), page(record)]
}

#[test]
fn a_guarantee_is_rounded_up() {
    for text in both(&classifier(json!({"distance_bound": bound("certified", 0.412_31)}))) {
        assert!(text.contains("0.4124") && !text.contains(">0.4123"), "{text}");
    }
}

#[test]
fn the_table_starts_with_plain_words() {
    let record = classifier(json!({
        "margin": {"status": "measure", "value": 3.2},
        "spectral_product": {"status": "measure", "log10": 400.0},
        "path_norm_l2": {"skipped": "the graph is unknown"},
        "three_layer_bound": bound("refuted", 180.0),
        "distance_bound": bound("certified", 25.5),
    }));
    let expected = "\
mlp:24 on digits

       examples     loss  error
train      1200  0.02000  0.10%
test        597   0.3100  7.00%
gap               0.2900  6.90%

The error is 0.10% on the training data and 7.00% on the test data; the gap,
6.90%, is their difference.

No guarantee is better than guessing. Guessing has an error of 90.00%, and no
certified bound is lower. For a useful guarantee, see `gengap certify`.

margin  3.200    spectral_product  1.000e400

distance_bound     25.50  certified  vacuous
three_layer_bound    180  refuted    vacuous

Skipped path_norm_l2: the graph is unknown

Only a certified bound is a guarantee. A refuted formula is published, but is
not a bound. Measures are for comparing models and promise nothing.";
    assert!(table(&record).starts_with(expected), "{}", table(&record));
}

#[test]
fn only_a_certified_bound_counts_as_a_guarantee() {
    let mut measures = json!({"a": bound("refuted", 0.1), "b": bound("estimate", 0.2)});
    for text in both(&classifier(measures.clone())) {
        assert!(text.contains("Nothing here is a guarantee"), "{text}");
    }
    measures["b"]["note"] = json!("doubled; not certified: it peeked");
    for text in both(&classifier(measures.clone())) {
        assert!(text.contains("b is only an estimate, because it peeked."), "{text}");
    }
    measures["c"] = bound("certified", 3.0);
    for text in both(&classifier(measures.clone())) {
        assert!(text.contains("No guarantee is better than guessing"), "{text}");
    }
    measures["d"] = bound("certified", 0.412_31);
    for text in both(&classifier(measures)) {
        assert!(text.contains("There is a non-vacuous guarantee"), "{text}");
        assert!(text.contains("d puts the error on new data at no more than 41.24%"), "{text}");
        assert!(text.contains("best of 2, its chance is 1 − 2 × 0.05"), "{text}");
    }
}

#[test]
fn the_hessian_gets_a_chart_and_a_row_for_each_layer() {
    let layers = json!([{"name": "<first>", "value": 2.5, "standard_error": 0.125}]);
    let density = json!({"size": 100, "density": [[-0.1, 0.01], [0.0, 0.98], [3.0, 0.01]]});
    let drawn = page(&classifier(json!({
        "hessian_trace": {"status": "measure", "value": 2.5, "details": {"layers": layers}},
        "hessian_density": {"status": "measure", "value": -0.1, "details": density},
    })));
    for words in ["Spectrum of the Hessian", "&lt;first&gt;", "2.500 ± 0.1250"] {
        assert!(drawn.contains(words), "{words}");
    }
    assert!(!drawn.contains("NaN") && !page(&classifier(json!({}))).contains("Curvature"));
}

#[test]
fn a_users_text_stays_text() {
    let text = "</title></svg><b x='\"'>\u{1b}[2J";
    let record = record(json!({
        "spec": {"data": text, text: text},
        "layers": [{"name": text, "shape": [2, 2], "frobenius": 1.0,
                    "spectrum": [[1, 2.0], [2, 1.0]], "warnings": [text]}],
        "validation": [{"settings": {text: 0.5}, "loss": 1.0, "chosen": true}],
        "measures": {text: {"status": "certified", "value": 2.0, "log10": 0.3, "note": text,
                            "assumptions": [text], "details": {text: text}},
                     "other": {"skipped": text}},
        "warnings": [text],
    }));
    let [table, page] = both(&record);
    assert!(!table.contains('\u{1b}') && !page.contains('\u{1b}'));
    assert!(!page.contains("<b x") && page.contains("&lt;b x=&#39;&quot;&#39;&gt;"));
}

#[test]
fn hundreds_of_layers_fit_a_screen_and_are_all_on_the_page() {
    let layer = |i: usize| {
        json!({"name": format!("model.encoder.layers.{i}.self_attention.query"), "shape": [4096, 4096],
               "frobenius": 1.5 + i as f64, "spectral": 1.1, "stable_rank": 3.3, "power_law_alpha": 2.5,
               "spectrum": [[1, 1.2], [2, 0.5], [3, 0.0]]})
    };
    let record = record(json!({"layers": (0..500).map(layer).collect::<Vec<_>>()}));
    let table = table(&record);
    assert!(table.lines().count() < 24 && table.contains("492 more"), "{table}");
    assert!(table.lines().all(|line| line.chars().count() <= 80), "{table}");
    let page = page(&record);
    assert!((0..500).all(|i| page.contains(&format!("layers.{i}.self"))));
    assert!(page.contains("6 of 500 layers are shown"));
}

#[test]
fn degenerate_numbers_draw_nothing_broken() {
    let record = record(json!({
        "classes": 2,
        "train": {"examples": 1, "loss": 0.0, "error": 0.0},
        "test": {"examples": 1, "loss": 0.0, "error": 0.0},
        "gap": {"loss": 0.0, "error": 0.0},
        "history": [{"epoch": 1, "loss": 0.0, "seconds": 0.0, "error": 0.0}],
        "layers": [{"name": "0", "shape": [1, 1], "frobenius": 0.0, "units": [[0.0, 0.0]], "spectrum": [[1, 0.0]]}],
        "train_margins": {"low": 1.0, "high": 1.0, "counts": [0, 0]},
        "measures": {"zero": {"status": "estimate", "value": 0.0},
                     "huge": {"status": "certified", "log10": 5000.0, "vacuous": true},
                     "flat": {"status": "measure", "value": 0.0, "details": {"density": [[0.0, 1.0]]}}},
    }));
    for text in both(&record).into_iter().chain(both(&Record::new("measure"))) {
        assert!(!text.contains("NaN") && !text.contains("inf "), "{text}");
    }
}
