//! Data sets that are known by name: where they are looked for, and where they come from.

use crate::http;
use std::path::{Path, PathBuf};

use gengap_core::{Error, Observer, Result, bail, unknown};
use gengap_formats::{cifar, idx};
use serde::Serialize;

use crate::download::{Download, Downloader};

pub(crate) const DIGITS: &str = "digits";
const DEBIAN_FOLDER: &str = "/usr/share/datasets";
const MOVIELENS: &str = "https://files.grouplens.org/datasets/movielens/";
const MOVIELENS_CREDIT: &str = "GroupLens (F. M. Harper and J. A. Konstan); its README has the \
                                terms, which exclude commercial use";

struct Set {
    name: &'static str,
    content: Content,
    credit: &'static str,
    /// The folder on the web that holds the downloads.
    address: &'static str,
    downloads: &'static [Download<'static>],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Idx,
    Cifar,
    /// The names that its one file goes by.
    Ratings(&'static [&'static str]),
}

const fn whole(file: &'static str, md5: &'static str) -> Download<'static> {
    Download { file, md5: Some(md5), members: &[] }
}

const SETS: &[Set] = &[
    Set {
        name: "mnist",
        content: Content::Idx,
        credit: "Y. LeCun, C. Cortes and C. Burges",
        address: "https://ossci-datasets.s3.amazonaws.com/mnist/",
        downloads: &[
            whole("train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
            whole("train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"),
            whole("t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"),
            whole("t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"),
        ],
    },
    Set {
        name: "fashion-mnist",
        content: Content::Idx,
        credit: "H. Xiao, K. Rasul and R. Vollgraf",
        address: "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        downloads: &[
            whole("train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"),
            whole("train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"),
            whole("t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"),
            whole("t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"),
        ],
    },
    Set {
        name: "cifar-10",
        content: Content::Cifar,
        credit: "A. Krizhevsky",
        address: "https://www.cs.toronto.edu/~kriz/",
        downloads: &[Download {
            members: &cifar::BATCHES,
            ..whole("cifar-10-binary.tar.gz", "c32a1d4ab5d03f1284b67883e8d87530")
        }],
    },
    Set {
        name: "ml-100k",
        content: Content::Ratings(&["u.data", "ml-100k.inter"]),
        credit: MOVIELENS_CREDIT,
        address: MOVIELENS,
        downloads: &[Download {
            members: &["README", "u.data"],
            ..whole("ml-100k.zip", "0e33842e24a9c977be4e0107933c0723")
        }],
    },
    Set {
        name: "ml-1m",
        content: Content::Ratings(&["ratings.dat"]),
        credit: MOVIELENS_CREDIT,
        address: MOVIELENS,
        downloads: &[Download {
            members: &["README", "ratings.dat"],
            ..whole("ml-1m.zip", "c4d9eecfca2ab87c1945afe126590906")
        }],
    },
    Set {
        name: "ml-10m",
        content: Content::Ratings(&["ratings.dat"]),
        credit: MOVIELENS_CREDIT,
        address: MOVIELENS,
        downloads: &[Download {
            members: &["README.html", "ratings.dat"],
            ..whole("ml-10m.zip", "ce571fd55effeba0271552578f2648bd")
        }],
    },
    Set {
        name: "ml-latest-small",
        content: Content::Ratings(&["ratings.csv"]),
        credit: MOVIELENS_CREDIT,
        address: MOVIELENS,
        // GroupLens replaces this set from time to time, so no fixed checksum would last.
        downloads: &[Download {
            file: "ml-latest-small.zip",
            md5: None,
            members: &["README.txt", "ratings.csv"],
        }],
    },
];

/// Where a named set lies on this machine.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fetched {
    /// The version of this layout.
    pub format: u32,
    /// The set's name.
    pub name: String,
    /// Its folder, or its file of ratings. `None` for `digits`, which is part of the program.
    pub path: Option<PathBuf>,
    /// Who made it.
    pub credit: String,
}

/// Makes sure that the set `name` is on this machine, by downloading it if need be.
pub fn fetch(name: &str, observer: &dyn Observer) -> Result<Fetched> {
    let (path, credit) = match SETS.iter().find(|set| set.name == name) {
        Some(set) => (Some(set.find_or_download(observer)?), set.credit),
        None if name == DIGITS => (None, "E. Alpaydin and C. Kaynak (UCI, CC BY 4.0)"),
        None => {
            let names: Vec<&str> = SETS.iter().map(|set| set.name).chain([DIGITS]).collect();
            bail!(
                "{} The sets are {}",
                unknown("set called", name, names.clone()),
                names.join(", ")
            );
        }
    };
    Ok(Fetched { format: 1, name: name.to_owned(), path, credit: credit.to_owned() })
}

/// The file of the MovieLens set that `typed` names, or else `typed` itself.
pub fn ratings_file(typed: &Path, observer: &dyn Observer) -> Result<PathBuf> {
    match SETS.iter().find(|set| set.holds_ratings() && typed.as_os_str() == set.name) {
        Some(set) => set.find_or_download(observer),
        None => Ok(typed.to_owned()),
    }
}

/// The name of the largest MovieLens set on this machine.
pub fn largest_movielens() -> Option<&'static str> {
    let is_here = |name: &&str| SETS.iter().any(|set| set.name == *name && set.find().is_some());
    ["ml-10m", "ml-1m", "ml-latest-small", "ml-100k"].into_iter().find(is_here)
}

/// The folder of the set of images called `name`, if there is such a set.
pub(crate) fn images_folder(name: &str, observer: &dyn Observer) -> Result<Option<PathBuf>> {
    match SETS.iter().find(|set| set.name == name) {
        Some(set) if set.holds_ratings() => {
            bail!("{name} holds ratings; use it with `gengap complete`")
        }
        set => set.map(|set| set.find_or_download(observer)).transpose(),
    }
}

/// Whether `typed` means a named set, and so no path.
pub fn is_named(typed: &str) -> bool {
    typed == DIGITS || SETS.iter().any(|set| set.name == typed)
}

pub(crate) fn image_sets() -> impl Iterator<Item = &'static str> {
    SETS.iter().filter(|set| !set.holds_ratings()).map(|set| set.name).chain([DIGITS])
}

fn setting(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

impl Set {
    fn holds_ratings(&self) -> bool {
        matches!(self.content, Content::Ratings(_))
    }

    /// The set's folder or file in `folder`. The user's own copy may lack parts; the cache's,
    /// which an interrupted download can leave so, must be `whole`.
    fn found_in(&self, folder: &Path, whole: bool) -> Option<PathBuf> {
        let enough = |parts: &[bool]| if whole { !parts.contains(&false) } else { parts[0] };
        let is_there = match self.content {
            Content::Cifar => enough(&cifar::find(folder).map(|batch| batch.is_some())),
            Content::Idx => idx::find(folder).is_ok_and(|pairs| {
                enough(&pairs.map(|pair| pair.is_some_and(|pair| pair.labels.is_some())))
            }),
            Content::Ratings(names) => {
                return names.iter().map(|name| folder.join(name)).find(|file| file.is_file());
            }
        };
        is_there.then(|| folder.to_owned())
    }

    /// The set's folder under `GENGAP_DATA`, and in the cache.
    fn folders(&self) -> [Option<PathBuf>; 2] {
        let cache = crate::places::cache();
        [setting("GENGAP_DATA").map(PathBuf::from), cache].map(|all| Some(all?.join(self.name)))
    }

    fn find(&self) -> Option<PathBuf> {
        let [own, cache] = self.folders();
        let debian = Some(Path::new(DEBIAN_FOLDER).join(self.name));
        let places = [(own, false), (cache, true), (debian, true)];
        places.into_iter().find_map(|(at, whole)| self.found_in(&at?, whole))
    }

    fn find_or_download(&self, observer: &dyn Observer) -> Result<PathBuf> {
        if let Some(found) = self.find() {
            return Ok(found);
        }
        let [own, cache] = self.folders();
        let failure = match &cache {
            _ if http::is_on("GENGAP_OFFLINE") => Error::input("GENGAP_OFFLINE forbids a download"),
            None => Error::input("there is no cache folder; set GENGAP_CACHE"),
            Some(cache) => match self.download(cache, observer) {
                Ok(found) => return Ok(found),
                Err(error) => error,
            },
        };
        observer.check()?;
        let advice = self.by_hand(&own.or(cache).unwrap_or_else(|| "$GENGAP_DATA".into()));
        let cause = format!("{} is not on this machine, and {failure}.\n{advice}", self.name);
        Err(Error::new(failure.kind(), cause))
    }

    fn download(&self, folder: &Path, observer: &dyn Observer) -> Result<PathBuf> {
        let mirror = setting("GENGAP_MIRROR").map(|mirror| {
            format!("{}/{}/", mirror.to_string_lossy().trim_end_matches('/'), self.name)
        });
        let address = mirror.as_deref().unwrap_or(self.address);
        observer.note(&format!(
            "downloading {} from {}; by {}",
            self.name,
            http::shown(address),
            self.credit
        ));
        let downloader = Downloader::new(address, folder, observer);
        self.downloads.iter().try_for_each(|download| downloader.get(download))?;
        self.found_in(folder, true).ok_or_else(|| Error::failed("the download lacks its data"))
    }

    fn by_hand(&self, folder: &Path) -> String {
        let mut advice = format!("Put these files in {}:", folder.display());
        for Download { file, members, .. } in self.downloads {
            advice += &match members {
                [] => format!("\n  {}{file}", self.address),
                _ => format!("\n  {}, out of {}{file}", members.join(", "), self.address),
            };
        }
        advice + "\nGENGAP_DATA names a folder that has one subfolder for each set."
    }
}
