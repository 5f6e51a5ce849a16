//! Requests that survive a busy server and a dropped connection, and end at once on Ctrl-C.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use gengap_core::{Error, ErrorKind, Fault, Observer, Result};
use ureq::http::{HeaderMap, Uri};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

/// A server may be silent for this long.
const PATIENCE: Duration = Duration::from_secs(20);
const TRIES: u32 = 5;
/// The first pause before another try. Each later one is twice as long.
const PAUSE: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(50);

/// An environment variable that is set and not empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether the variable `name` is set to something other than 0.
pub(crate) fn is_on(name: &str) -> bool {
    variable(name)
        .is_some_and(|value| !["0", "false", "off", "no"].contains(&&*value.to_lowercase()))
}

/// An address without any user and password, for a message.
pub(crate) fn shown(address: &str) -> String {
    let scheme = address.find("://").map_or(0, |at| at + 3);
    let host = address.rfind('@').map_or(scheme, |at| at + 1).max(scheme);
    format!("{}{}", &address[..scheme], &address[host..])
}

pub(crate) struct Client<'a> {
    /// Sent as a bearer token, and never after a redirection to another host.
    pub token: Option<String>,
    pub observer: &'a dyn Observer,
}

enum Event {
    Answer(u16, HeaderMap),
    Bytes(Vec<u8>),
    End,
    Broken(ureq::Error),
}

/// How one try ended, short of success.
enum Miss {
    Again(ErrorKind, String),
    Final(Error),
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl Client<'_> {
    /// The status and the headers of `address`, whose redirection is not followed.
    pub fn head(&self, address: &str) -> Result<(u16, HeaderMap)> {
        self.retrying(address, 2, || {
            let mut found = (0, HeaderMap::new());
            self.exchange(address, None, &mut |event| {
                if let Event::Answer(status, headers) = event {
                    found = (status, headers);
                }
                Ok(())
            })
            .map(|()| found)
        })
    }

    /// Brings `file`, which holds the start of what is at `address`, to its end.
    pub fn download(&self, address: &str, file: &mut File, most: u64) -> Result<()> {
        let name = address.rsplit('/').next().unwrap_or_default();
        let writing = |error| failure(address, ErrorKind::Io, error);
        self.retrying(address, TRIES, || {
            let (mut done, mut total) = (file.seek(std::io::SeekFrom::End(0)).map_err(writing)?, 0);
            self.exchange(address, Some(done), &mut |event| {
                match event {
                    Event::Answer(status, headers) => {
                        if status != 206 {
                            done = file
                                .set_len(0)
                                .and_then(|()| file.rewind())
                                .map(|()| 0)
                                .map_err(writing)?;
                        }
                        if status == 416 {
                            return Err(Miss::Again(
                                ErrorKind::Io,
                                "it could not be resumed".into(),
                            ));
                        }
                        total = done
                            + header(&headers, "content-length")
                                .and_then(|it| it.parse().ok())
                                .unwrap_or(0);
                    }
                    Event::Bytes(bytes) => {
                        done += bytes.len() as u64;
                        if done > most {
                            return Err(failure(
                                address,
                                ErrorKind::Io,
                                format!("it is longer than {most} bytes"),
                            )
                            .into());
                        }
                        file.write_all(&bytes).map_err(writing)?;
                        self.observer.progress(
                            name,
                            done,
                            total.max(done),
                            &format!("{} MB", done / 1_000_000),
                        );
                    }
                    _ => {}
                }
                Ok(())
            })
        })?;
        file.rewind().map_err(writing)
    }

    fn retrying<T>(
        &self,
        address: &str,
        tries: u32,
        mut once: impl FnMut() -> Result<T, Miss>,
    ) -> Result<T> {
        let mut done = 0;
        loop {
            done += 1;
            match once() {
                Ok(found) => return Ok(found),
                Err(Miss::Final(error)) => return Err(error),
                Err(Miss::Again(kind, cause)) if done == tries => {
                    return Err(failure(address, kind, cause));
                }
                Err(Miss::Again(..)) => {}
            }
            let until = Instant::now() + PAUSE * (1 << (done - 1));
            while Instant::now() < until {
                self.observer.check()?;
                std::thread::sleep(TICK);
            }
        }
    }

    /// One request: for the body `from` a byte on, or else for the headers alone. A thread of its
    /// own waits for the server, and is left behind if that falls silent.
    fn exchange(
        &self,
        address: &str,
        from: Option<u64>,
        take: &mut dyn FnMut(Event) -> Result<(), Miss>,
    ) -> Result<(), Miss> {
        let agent = agent(address, if from.is_some() { 10 } else { 0 })?;
        let mut request = if from.is_some() { agent.get(address) } else { agent.head(address) };
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        if let Some(from @ 1..) = from {
            request = request.header("range", format!("bytes={from}-"));
        }
        let (sender, events) = mpsc::sync_channel(4);
        std::thread::spawn(move || {
            let last = request.call().and_then(|response| relay(response, &sender));
            let _ = sender.send(last.map_or_else(Event::Broken, |()| Event::End));
        });
        let (mut heard, mut kind) = (Instant::now(), ErrorKind::Input);
        loop {
            self.observer.check()?;
            match events.recv_timeout(TICK) {
                Ok(Event::End) => return Ok(()),
                Ok(Event::Answer(status @ (408 | 429 | 500..), _)) => {
                    return Err(Miss::Again(kind, format!("the server answered {status}")));
                }
                Ok(Event::Answer(status @ (400..=415 | 417..), _)) => {
                    let error = failure(address, kind, format!("the server answered {status}"));
                    return Err(error.because(Fault::NotFound).into());
                }
                Ok(Event::Broken(error)) => {
                    use std::io::ErrorKind::{ConnectionRefused, InvalidData};
                    return Err(match &error {
                        ureq::Error::Io(cause)
                            if ![ConnectionRefused, InvalidData].contains(&cause.kind()) =>
                        {
                            Miss::Again(kind, error.to_string())
                        }
                        ureq::Error::Timeout(_) | ureq::Error::Protocol(_) => {
                            Miss::Again(kind, error.to_string())
                        }
                        ureq::Error::BadUri(_) => {
                            failure(address, kind, "its address is malformed").into()
                        }
                        _ => failure(address, kind, error).into(),
                    });
                }
                Ok(event) => {
                    (heard, kind) = take(event).map(|()| (Instant::now(), ErrorKind::Io))?
                }
                Err(RecvTimeoutError::Timeout) if heard.elapsed() < PATIENCE => {}
                Err(_) => {
                    return Err(Miss::Again(
                        kind,
                        format!("the server was silent for {} seconds", PATIENCE.as_secs()),
                    ));
                }
            }
        }
    }
}

fn relay(
    response: ureq::http::Response<ureq::Body>,
    sender: &SyncSender<Event>,
) -> Result<(), ureq::Error> {
    let (about, body) = response.into_parts();
    let (mut event, mut reader) =
        (Event::Answer(about.status.as_u16(), about.headers), body.into_reader());
    while sender.send(event).is_ok() {
        let mut block = vec![0; 1 << 16];
        let count = reader.read(&mut block)?;
        if count == 0 {
            break;
        }
        block.truncate(count);
        event = Event::Bytes(block);
    }
    Ok(())
}

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub(crate) fn failure(address: &str, kind: ErrorKind, cause: impl std::fmt::Display) -> Error {
    Error::new(kind, format!("the download of {} failed: {cause}", shown(address)))
}

/// Proxies and certificate authorities are taken from the variables that curl reads.
fn agent(address: &str, redirections: u32) -> Result<ureq::Agent> {
    let uri: Uri = address
        .parse()
        .map_err(|_| failure(address, ErrorKind::Input, "its address is malformed"))?;
    let names: &[&str] = match uri.scheme_str() {
        Some("https") => &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"],
        _ => &["http_proxy", "all_proxy", "ALL_PROXY"],
    };
    let host = uri.host().unwrap_or_default().to_lowercase();
    let exempt =
        variable("no_proxy").or_else(|| variable("NO_PROXY")).unwrap_or_default().to_lowercase();
    let covers = |name: &str| name == "*" || host == name || host.ends_with(&format!(".{name}"));
    let is_direct = exempt
        .split(',')
        .map(|it| it.trim().trim_start_matches('.'))
        .chain(["localhost", "127.0.0.1"])
        .any(covers);
    let proxy = names.iter().find_map(|name| Some((name, variable(name)?))).filter(|_| !is_direct);
    let proxy = proxy.map(|(name, it)| {
        ureq::Proxy::new(&it).map_err(|_| Error::input(format!("{name} is no proxy's address")))
    });
    // ring is deprecated for lacking post-quantum key exchange, which guards secrets for years.
    #[allow(deprecated)]
    let mut tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    if let Some(file) = variable("SSL_CERT_FILE").or_else(|| variable("CURL_CA_BUNDLE")) {
        let text = std::fs::read(&file)
            .map_err(|error| Error::reading(file.as_ref(), error).because(Fault::BadValue))?;
        let certificate =
            |item| if let Ok(PemItem::Certificate(it)) = item { Some(it) } else { None };
        tls = tls.root_certs(RootCerts::new_with_certs(&Vec::from_iter(
            parse_pem(&text).filter_map(certificate),
        )));
    }
    let settings = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .proxy(proxy.transpose()?)
        .http_status_as_error(false)
        .max_redirects(redirections)
        .redirect_auth_headers(ureq::config::RedirectAuthHeaders::SameHost)
        .user_agent(concat!("gengap/", env!("CARGO_PKG_VERSION")));
    Ok(settings.build().into())
}
