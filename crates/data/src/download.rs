//! Downloading one file, checking its sum, and unpacking it.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::Path;

use gengap_core::{Error, ErrorKind, Observer, Result};
use gengap_formats::files::write_whole;
use md5::{Digest, Md5};

use crate::http::{Client, failure};

/// Several times the largest file of any set, packed or unpacked.
const MAX_BYTES: u64 = 1 << 30;

pub(crate) struct Download<'a> {
    pub file: &'a str,
    /// `None` takes the sum from the `.md5` file that is published beside it.
    pub md5: Option<&'a str>,
    /// The files to take out of it, if it is an archive.
    pub members: &'a [&'a str],
}

pub(crate) struct Downloader<'a> {
    client: Client<'a>,
    address: &'a str,
    folder: &'a Path,
}

impl<'a> Downloader<'a> {
    pub fn new(address: &'a str, folder: &'a Path, observer: &'a dyn Observer) -> Self {
        Self { client: Client { token: None, observer }, address, folder }
    }

    /// Nothing enters the folder before its sum is right, and each file enters whole.
    pub fn get(&self, download: &Download) -> Result<()> {
        let Download { file, md5, members } = *download;
        if members.is_empty() && self.folder.join(file).is_file() {
            return Ok(());
        }
        let writing = |error| Error::writing(self.folder, error);
        fs::create_dir_all(self.folder).map_err(writing)?;
        let expected = md5.map_or_else(|| self.published_sum(file), |md5| Ok(md5.to_owned()))?;
        let (mut packed, mut sum) = (self.receive(file)?, Md5::new());
        io::copy(&mut packed, &mut sum).map_err(writing)?;
        let found = format!("{:x}", sum.finalize());
        if found != expected {
            let cause = format!("its MD5 checksum is {found}, not {expected}");
            return Err(self.failure(file, ErrorKind::Io, cause));
        }
        packed.rewind().map_err(writing)?;
        match members {
            [] => self.store(file, &mut packed),
            _ if file.ends_with(".zip") => self.unzip(download, packed),
            _ => self.untar(download, packed),
        }
    }

    fn failure(&self, file: &str, kind: ErrorKind, cause: impl std::fmt::Display) -> Error {
        failure(&format!("{}{file}", self.address), kind, cause)
    }

    /// The file, under no name.
    fn receive(&self, file: &str) -> Result<File> {
        let mut into = tempfile::tempfile_in(self.folder)
            .map_err(|error| Error::writing(self.folder, error))?;
        self.client
            .download(&format!("{}{file}", self.address), &mut into, MAX_BYTES)
            .map(|()| into)
    }

    fn published_sum(&self, file: &str) -> Result<String> {
        let (file, mut text) = (format!("{file}.md5"), Vec::new());
        self.receive(&file)?
            .read_to_end(&mut text)
            .map_err(|error| Error::writing(self.folder, error))?;
        let text = String::from_utf8_lossy(&text).to_lowercase();
        let sum = text.split(|c: char| !c.is_ascii_hexdigit()).find(|word| word.len() == 32);
        sum.map(str::to_owned)
            .ok_or_else(|| self.failure(&file, ErrorKind::Io, "it has no checksum"))
    }

    fn store(&self, name: &str, content: &mut dyn Read) -> Result<()> {
        write_whole(&self.folder.join(name), |out| {
            match io::copy(&mut content.take(MAX_BYTES), out)? {
                MAX_BYTES => Err(io::Error::other("it unpacks to more than any set holds")),
                _ => Ok(()),
            }
        })
    }

    /// Files are stored under our own names for them, so an archive's paths lead nowhere.
    fn store_if_member(&self, download: &Download, path: &Path, from: &mut dyn Read) -> Result<()> {
        let member = download.members.iter().find(|name| path.file_name() == Some(name.as_ref()));
        member.map_or(Ok(()), |name| self.store(name, from))
    }

    fn unzip(&self, download: &Download, packed: File) -> Result<()> {
        let damaged = |error| self.failure(download.file, ErrorKind::Io, error);
        let mut archive = zip::ZipArchive::new(packed).map_err(damaged)?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index).map_err(damaged)?;
            let path = entry.name().map_err(damaged)?.into_owned();
            self.store_if_member(download, path.as_ref(), &mut entry)?;
        }
        Ok(())
    }

    fn untar(&self, download: &Download, packed: File) -> Result<()> {
        let damaged = |error| self.failure(download.file, ErrorKind::Io, error);
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(packed));
        for entry in archive.entries().map_err(damaged)? {
            let mut entry = entry.map_err(damaged)?;
            let path = entry.path().map_err(damaged)?.into_owned();
            self.store_if_member(download, &path, &mut entry)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use gengap_core::Silent;

    use super::*;

    /// What lands in an empty folder when `download` is answered with `body` from loopback.
    fn fetched(file: &str, members: &[&str], body: Vec<u8>) -> Vec<(String, Vec<u8>)> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}/", listener.local_addr().unwrap());
        let md5 = format!("{:x}", Md5::digest(&body));
        let server = std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(&body).unwrap();
        });
        let folder = tempfile::tempdir().unwrap();
        let download = Download { file, md5: Some(&md5), members };
        Downloader::new(&address, folder.path(), &Silent).get(&download).unwrap();
        server.join().unwrap();
        let files = fs::read_dir(folder.path()).unwrap().map(Result::unwrap);
        files
            .map(|it| (it.file_name().into_string().unwrap(), fs::read(it.path()).unwrap()))
            .collect()
    }

    #[test]
    fn a_file_with_the_right_sum_is_kept_whole_or_unpacked() {
        let only = |name: &str| vec![(name.to_owned(), b"abc".to_vec())];
        assert_eq!(fetched("plain.gz", &[], b"abc".to_vec()), only("plain.gz"));

        let packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        let mut archive = tar::Builder::new(packer);
        for name in ["batches/readme.html", "batches/test_batch.bin"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(3);
            archive.append_data(&mut header, name, &b"abc"[..]).unwrap();
        }
        let archive = archive.into_inner().unwrap().finish().unwrap();
        assert_eq!(fetched("set.tar.gz", &["test_batch.bin"], archive), only("test_batch.bin"));
    }
}
