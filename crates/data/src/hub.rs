//! Models by their Hugging Face names, in the cache that Hugging Face's own libraries use.

use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};

use gengap_core::{Error, ErrorKind, Fault, Observer, Result, refuse};
use gengap_formats::import::HUB_FILES;
use gengap_formats::weights::shards;
use hf_hub::{Cache, Repo};
use sha2::{Digest, Sha256};

use crate::http::{Client, failure, header, is_on, variable};

/// The endings that make `a/b.ending` a missing file, and no name.
const ENDINGS: [&str; 10] =
    ["onnx", "pt", "pth", "bin", "ckpt", "safetensors", "npz", "npy", "json", "gguf"];

/// The name that `model` is, if it is no path and looks like `owner/name`.
pub fn name(model: &Path) -> Option<&str> {
    let (owner, own) = model.to_str()?.split_once('/')?;
    let is_word = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let is_file = ENDINGS.iter().any(|it| model.extension() == Some(it.as_ref()));
    model
        .to_str()
        .filter(|_| is_word(owner) && is_word(own) && !is_file && !Path::new(owner).exists())
}

/// `model` if it is a path, and else the cache's folder with the weights of that name.
pub fn locate(model: &Path, observer: &dyn Observer) -> Result<PathBuf> {
    let Some(name) = name(model) else { return Ok(model.to_owned()) };
    let shared = || {
        variable("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(dirs::home_dir()?.join(".cache")))
    };
    let home =
        variable("HF_HOME").map(PathBuf::from).or_else(|| Some(shared()?.join("huggingface")));
    let home = home.ok_or_else(|| Error::input("there is no cache folder; set HF_HOME"))?;
    let cache =
        Cache::new(variable("HF_HUB_CACHE").map_or_else(|| home.join("hub"), PathBuf::from));
    let cached = HUB_FILES.iter().find_map(|file| cache.model(name.to_owned()).get(file));
    let cached = cached.map(|file| file.with_file_name(""));
    if let Some(variable) = ["GENGAP_OFFLINE", "HF_HUB_OFFLINE"].into_iter().find(|it| is_on(it)) {
        let Some(folder) = cached else {
            refuse!(
                model,
                "no such file or folder; no such model is in the Hugging Face cache, and {variable} forbids a download"
            );
        };
        return Ok(folder);
    }
    let token = variable("HF_TOKEN").or_else(|| Cache::new(home.join("hub")).token());
    let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned());
    let hub = Hub {
        name,
        cache,
        endpoint: endpoint.trim_end_matches('/'),
        client: Client { token, observer },
    };
    match (hub.weights(), cached) {
        (Err(error), Some(folder)) if error.kind() == ErrorKind::Input => {
            observer.note(&format!("using the cached {name}, as the hub does not give it"));
            Ok(folder)
        }
        (found, _) => found.map_err(|error| error.in_file(model)),
    }
}

struct Hub<'a> {
    name: &'a str,
    cache: Cache,
    endpoint: &'a str,
    client: Client<'a>,
}

impl Hub<'_> {
    fn weights(&self) -> Result<PathBuf> {
        for main in HUB_FILES {
            let Some((commit, file)) = self.file("main", main)? else { continue };
            self.file(
                &commit,
                if main.starts_with("adapter") { "adapter_config.json" } else { "config.json" },
            )?;
            if main.ends_with(".json") {
                // A shard that is missing is named when the index is read.
                shards::files(&file)?
                    .iter()
                    .try_for_each(|shard| self.file(&commit, shard).map(drop))?;
            }
            let cached = self.cache.model(self.name.to_owned());
            cached.create_ref(&commit).map_err(|error| Error::writing(self.cache.path(), error))?;
            return Ok(file.with_file_name(""));
        }
        let cause = "no such file or folder, and no Hugging Face model of this name has safetensors or \
                     PyTorch weights; a gated or private one needs HF_TOKEN";
        Err(Error::input(cause).because(Fault::NotFound))
    }

    /// The commit and the cached path of `file`, unless the hub has none.
    fn file(&self, revision: &str, file: &str) -> Result<Option<(String, PathBuf)>> {
        if !Path::new(file).components().all(|part| matches!(part, Component::Normal(_))) {
            return Ok(None);
        }
        let mut address = format!("{}/{}/resolve/{revision}/{file}", self.endpoint, self.name);
        let mut hops = 0;
        // A model that was renamed redirects within the hub, and a large file to another host.
        let headers = loop {
            let (_, headers) = match self.client.head(&address) {
                Err(error) if error.is(Fault::NotFound) => return Ok(None),
                answer => answer?,
            };
            match header(&headers, "location").filter(|it| it.starts_with('/') && hops < 5) {
                Some(path) => (address, hops) = (format!("{}{path}", self.endpoint), hops + 1),
                None => break headers,
            }
        };
        let hash = |name| {
            let value = header(&headers, name)?.trim_start_matches("W/").trim_matches('"');
            Some(value)
                .filter(|it| !it.is_empty() && it.bytes().all(|digit| digit.is_ascii_hexdigit()))
        };
        let found = hash("x-repo-commit").zip(hash("x-linked-etag").or(hash("etag")));
        let (commit, etag) = found
            .ok_or_else(|| failure(&address, ErrorKind::Input, "the answer is not a hub's"))?;
        let pointer = self.cache.model(self.name.to_owned()).pointer_path(commit).join(file);
        if !pointer.exists() {
            let blobs = self
                .cache
                .path()
                .join(Repo::model(self.name.to_owned()).folder_name())
                .join("blobs");
            let writing = |error| Error::writing(&blobs, error);
            [&*blobs, &pointer.with_file_name("")]
                .into_iter()
                .try_for_each(fs::create_dir_all)
                .map_err(writing)?;
            self.blob(&address, &blobs, etag)?;
            let up = "../".repeat(1 + Path::new(file).components().count());
            link(&Path::new(&up).join("blobs").join(etag), &pointer).map_err(writing)?;
        }
        Ok(Some((commit.to_owned(), pointer)))
    }

    /// Downloads a file under the name of its hash, from where an earlier download ended.
    fn blob(&self, address: &str, blobs: &Path, etag: &str) -> Result<()> {
        let (whole, partial) = (blobs.join(etag), blobs.join(format!("{etag}.gengap.incomplete")));
        let writing = |error| Error::writing(&partial, error);
        if whole.exists() {
            return Ok(());
        }
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&partial)
            .map_err(writing)?;
        file.lock().map_err(writing)?;
        if whole.exists() {
            return Ok(());
        }
        self.client.download(address, &mut file, u64::MAX)?;
        let mut sum = Sha256::new();
        std::io::copy(&mut file, &mut sum).map_err(writing)?;
        // Only a large file's tag is its SHA-256.
        if etag.len() == 64 && format!("{:x}", sum.finalize()) != etag {
            fs::remove_file(&partial).map_err(writing)?;
            return Err(failure(address, ErrorKind::Io, "its checksum is wrong"));
        }
        fs::rename(&partial, whole).map_err(writing)
    }
}

#[cfg(unix)]
fn link(blob: &Path, pointer: &Path) -> std::io::Result<()> {
    std::os::unix::fs::symlink(blob, pointer)
        .or_else(|error| if pointer.exists() { Ok(()) } else { Err(error) })
}

#[cfg(not(unix))]
fn link(blob: &Path, pointer: &Path) -> std::io::Result<()> {
    fs::hard_link(pointer.with_file_name("").join(blob), pointer)
}
