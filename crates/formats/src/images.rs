//! Folders of PNG and JPEG files, with a subfolder for each class.

use std::fs;
use std::path::{Path, PathBuf};

use gengap_core::{Error, Result, refuse};
use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageError, ImageReader};
use itertools::Itertools;

use crate::guard::{damaged, guarded};
use crate::names::{HELD_OUT, TRAINING, has_word, words};

const READ: [&str; 4] = ["png", "jpg", "jpeg", "jfif"];
const NOT_READ: [&str; 10] =
    ["avif", "bmp", "gif", "heic", "pgm", "ppm", "tif", "tiff", "webp", "dcm"];
/// Deeper than this, a link has most likely led in a circle.
const MOST_DEPTH: usize = 16;

/// The folders of the training and the test images, where `folder` has such a pair; else itself.
pub fn splits(folder: &Path) -> Result<[Option<PathBuf>; 2]> {
    let all = Vec::from_iter(entries(folder)?.into_iter().filter(|it| it.is_dir()));
    let find = |names: &[&str]| {
        let found = names.iter().find_map(|name| {
            all.iter().filter(|it| is_split(it, name)).min_by_key(|it| it.as_os_str().len())
        })?;
        // An archive often unpacks into a folder of its own name.
        Some(Some(found.join(found.file_name()?)).filter(|it| it.is_dir()).unwrap_or(found.clone()))
    };
    let (train, test) = (find(TRAINING), find(HELD_OUT));
    // A class may be called "train" too, but then it has no folders in it.
    let has_classes =
        train.iter().flat_map(|it| entries(it).unwrap_or_default()).any(|it| it.is_dir());
    if !has_classes && train.is_some() && test.is_some() {
        refuse!(
            folder,
            "its folders are splits and no classes; put each split's images into a folder for each class"
        );
    }
    let is_plain = test.is_some()
        || train
            .iter()
            .any(|it| words(&it.file_name().unwrap_or_default().to_string_lossy()).len() == 1);
    Ok(if has_classes && is_plain { [train, test] } else { [Some(folder.to_owned()), None] })
}

/// Whether a folder's name has this word, as `seg_train` and `training_set` do.
fn is_split(folder: &Path, word: &str) -> bool {
    folder.file_name().is_some_and(|it| has_word(&it.to_string_lossy(), &[&[word]]))
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let all = fs::read_dir(folder).and_then(|all| all.map(|it| Ok(it?.path())).collect());
    let mut all: Vec<PathBuf> = all.map_err(|error| Error::reading(folder, error))?;
    all.retain(|it| {
        it.file_name()
            .is_some_and(|it| !it.as_encoded_bytes().starts_with(b".") && it != "__MACOSX")
    });
    all.sort();
    Ok(all)
}

/// The images in `folder` and below it, in the order of their paths.
pub fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let (mut found, mut left) = (Vec::new(), vec![(folder.to_owned(), 0)]);
    while let Some((path, depth)) = left.pop() {
        let is = |all: &[&str]| {
            path.extension().is_some_and(|own| all.iter().any(|it| own.eq_ignore_ascii_case(it)))
        };
        if depth > MOST_DEPTH {
            refuse!(path, "this lies more than {MOST_DEPTH} folders deep, which is the limit");
        } else if path.is_dir() {
            left.extend(entries(&path)?.into_iter().rev().map(|it| (it, depth + 1)));
        } else if is(&READ) {
            found.push(path);
        } else if is(&NOT_READ) {
            refuse!(path, "only PNG and JPEG images are read; convert this one, or move it away");
        }
    }
    Ok(found)
}

fn decoding<T>(
    path: &Path,
    work: impl FnOnce(Box<dyn ImageDecoder>) -> Result<T, ImageError>,
) -> Result<T> {
    let reader = ImageReader::open(path).and_then(ImageReader::with_guessed_format);
    let reader = reader.map_err(|error| Error::reading(path, error))?;
    let found = guarded(|| {
        reader.into_decoder().and_then(|it| work(Box::new(it))).map_err(|error| match error {
            ImageError::Limits(_) => Error::input("it unpacks to more than the limit of 512 MiB"),
            ImageError::Unsupported(cause) => {
                Error::input(format!("only PNG and JPEG images are read: {cause}"))
            }
            _ => damaged(error),
        })
    });
    found.map_err(|error| error.in_file(path))
}

/// The channels, the height and the width of an image once it is upright, from its header.
pub fn shape(path: &Path) -> Result<[usize; 3]> {
    decoding(path, |mut decoder| {
        image::Limits::default().reserve(decoder.total_bytes())?;
        let (width, height) = decoder.dimensions();
        let [height, width] =
            if decoder.orientation()?.to_exif() > 4 { [width, height] } else { [height, width] };
        Ok([if decoder.color_type().has_color() { 3 } else { 1 }, height as usize, width as usize])
    })
}

/// Writes the upright image, without its alpha and scaled to `shape`, channel by channel.
pub fn read(path: &Path, [channels, height, width]: [usize; 3], out: &mut [u8]) -> Result<()> {
    let (width, height) = (width as u32, height as u32);
    let image = decoding(path, |mut decoder| {
        let orientation = decoder.orientation()?;
        let mut image = DynamicImage::from_decoder(decoder)?;
        image.apply_orientation(orientation);
        Ok(image)
    })?;
    if image.color().has_alpha() {
        let with_alpha = image.to_rgba8();
        if with_alpha.pixels().map(|it| &it.0[..3]).all_equal() && !with_alpha.pixels().all_equal()
        {
            let cause = "it is drawn in its alpha channel alone, which is not read; save it on a background";
            return Err(Error::input(cause).in_file(path));
        }
    }
    let is_deep = image.color().bytes_per_pixel() > image.color().channel_count();
    if is_deep && image.to_rgb16().iter().max().is_some_and(|top| (1..1 << 13).contains(top)) {
        let cause = "it uses so little of its 16 bits that it would be nearly black in the 8 that are read; \
                     scale it to the full range, or give the values in an .npz file";
        return Err(Error::input(cause).in_file(path));
    }
    let pixels = match image.into_rgb8() {
        image if image.dimensions() == (width, height) => image,
        image => imageops::resize(&image, width, height, FilterType::CatmullRom),
    };
    for (channel, plane) in out.chunks_exact_mut(out.len() / channels).enumerate() {
        plane.iter_mut().zip(pixels.pixels()).for_each(|(out, pixel)| *out = pixel[channel]);
    }
    Ok(())
}
