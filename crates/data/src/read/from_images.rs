//! Examples from a folder of images, whose subfolders name the classes.

use std::path::{Path, PathBuf};

use gengap_core::{Error, Inputs, Result, memory, refuse};
use gengap_formats::images;
use itertools::Itertools;
use rayon::prelude::*;

use super::request::Request;
use crate::Examples;
use crate::group_ids::{folders_of, names_of};
use crate::id_readings::file_ids;

pub(crate) fn read(folder: &Path, request: &Request) -> Result<Examples> {
    let files = images::files(folder)?;
    if files.is_empty() {
        refuse!(
            folder,
            "this folder has no PNG or JPEG images, no idx files (train-images-idx3-ubyte, …) and no \
             CIFAR-10 binary batches (data_batch_1.bin, …); a table must be one file"
        );
    }
    let class = |file: &Path| {
        let own = file.parent().and_then(|it| it.strip_prefix(folder).ok()?.iter().next());
        let cause =
            "this image is in no class's folder; put each class's images into a folder of its name";
        own.map(|it| it.to_string_lossy().into_owned())
            .ok_or_else(|| Error::input(cause).in_file(file))
    };
    let labels = request
        .labelled
        .then(|| files.iter().map(|it| class(it)).collect::<Result<Vec<_>>>())
        .transpose()?;

    if request.labelled
        && request.options.task.is_none()
        && request.options.group.is_none()
        && have_same_subfolders(folder, &files)
    {
        refuse!(
            folder,
            "its folders have the same folders in them, so either could be the classes; keep one level \
             of folders, or give --task classification for the outer ones"
        );
    }

    let shapes = files
        .par_iter()
        .map(|it| images::shape(it))
        .collect::<Vec<_>>()
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    let size = request.options.image_size.or(request.backbone.and_then(|it| it.image_size));
    let [_, height, width] = size.map_or(shapes[0], |it| [it; 3]);
    if let Some(at) = shapes.iter().position(|it| size.is_none() && it[1..] != [height, width]) {
        let ([_, own_height, own_width], first) = (shapes[at], files[0].display());
        refuse!(
            &files[at],
            "it is {own_width} × {own_height} pixels, and {first} is {width} × {height}; give --image-size"
        );
    }
    let wants_colour =
        request.input_shape.is_some_and(|it| it.iter().product::<usize>() == 3 * height * width);
    let shape =
        [if wants_colour || shapes.iter().any(|it| it[0] == 3) { 3 } else { 1 }, height, width];
    let each: usize = shape.iter().product();
    memory::check_more(files.len() * each, "give a smaller --image-size")
        .map_err(|error| error.in_file(folder))?;
    let mut values = vec![0; files.len() * each];
    let decoded = values
        .par_chunks_mut(each)
        .zip(&files)
        .map(|(out, file)| request.observer.check().and_then(|()| images::read(file, shape, out)));
    decoded.find_first(Result::is_err).transpose()?;
    let mut examples = Examples::new(
        folder,
        &[&[files.len()], &shape[..]].concat(),
        Inputs::Bytes { values, divisor: 255.0 },
    )?;
    examples.is_turned = shape[0] > 1;
    match labels {
        Some(labels) => {
            let classes = labels.iter().unique().count();
            grouped(examples.with_labels(labels)?, (&files, classes), request)
        }
        None => Ok(examples),
    }
}

/// `examples` with the groups that `--group` names, or else with what could name groups.
fn grouped(
    mut examples: Examples,
    (files, classes): (&[PathBuf], usize),
    request: &Request,
) -> Result<Examples> {
    match request.options.group.as_deref() {
        Some("folder") => return examples.with_groups(folders_of(files)),
        Some("name") => return examples.with_groups(names_of(files)),
        Some(_) => return Err(examples.error(
            "for images, --group is `folder`, or `name` for a file's name without its last part",
        )),
        None => {}
    }
    if request.looks_for_groups() {
        examples.ids = file_ids(files, classes).into();
    }
    Ok(examples)
}

/// Whether several names recur in the folders of `folder`, as in `batch1/cat` and `batch2/cat`.
fn have_same_subfolders(folder: &Path, files: &[PathBuf]) -> bool {
    let pairs = files
        .iter()
        .filter_map(|it| it.parent()?.strip_prefix(folder).ok()?.iter().next_tuple::<(_, _)>());
    pairs.dedup().map(|(_, inner)| inner).duplicates().count() > 1
}

/// The files of the images that `folder` gives for prediction, in their order and from `folder` on.
/// It is empty for any other source.
pub fn image_files(folder: &Path, train_split: bool) -> Vec<String> {
    let [train, test] = images::splits(folder).unwrap_or_default();
    let files = test.filter(|_| !train_split).or(train).and_then(|it| images::files(&it).ok());
    files
        .iter()
        .flatten()
        .filter_map(|it| Some(it.strip_prefix(folder).ok()?.display().to_string()))
        .collect()
}
