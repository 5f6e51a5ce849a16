//! `gengap explain`, and the reference page.

use std::collections::BTreeSet;

use crate::command::Scratch;

#[test]
fn the_list_has_every_id_and_at_least_sixty_distinct_measures() {
    let scratch = Scratch::new();
    let (list, json) = (scratch.run("explain").succeeded(), scratch.json("explain"));
    let ids = json["measures"].as_array().unwrap().iter().map(|one| one["id"].as_str().unwrap());
    let ids: BTreeSet<&str> = ids.collect();
    assert!(ids.iter().all(|id| list.contains(&format!("\n  {id} "))));
    assert!(list.lines().all(|line| line.chars().count() <= 100));
    assert!(ids.iter().filter(|id| !id.ends_with("_over_margin")).count() >= 60);
}

#[test]
fn an_entry_gives_its_formula_source_and_status() {
    let scratch = Scratch::new();
    let text = scratch.run("explain three_layer_bound").succeeded();
    for words in ["refuted", "6√2", "Singh", "3/16"] {
        assert!(text.contains(words), "{words} is not in {text}");
    }
    let json = scratch.json("explain rademacher_bound");
    assert_eq!((&json["id"], &json["status"]), (&"rademacher_bound".into(), &"certified".into()));
}

#[test]
fn networks_and_matrices_may_share_an_id() {
    let json = Scratch::new().json("explain dropout_penalty");
    assert_eq!(
        (&json["networks"], &json["namesakes"][0]["networks"]),
        (&true.into(), &false.into())
    );
}

#[test]
fn an_unknown_id_suggests_the_nearest() {
    let scratch = Scratch::new();
    scratch.run("explain spectral_prodcut").failed(2, &["spectral_prodcut", "spectral_product?"]);
    scratch.run("explain Path-Norm-L2").failed(2, &["path_norm_l2?"]);
}

#[test]
fn the_reference_page_is_current() {
    let page = Scratch::new().run("explain --markdown").succeeded();
    let stored =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md"));
    let stored = stored.unwrap().replace("\r\n", "\n");
    assert!(
        page == stored,
        "the catalog has changed; from the root, run `cargo run -q -- explain --markdown > docs/reference.md`"
    );
}
