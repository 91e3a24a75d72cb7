//! HTTPS with the system's roots and proxy, and a limit on every body.

use std::{fs::File, io::Write, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::{Client, ClientBuilder, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;

use super::{
    credentials,
    retry::{Refusal, retrying},
};

const TERRAFORM_GET: &str = "x-terraform-get";
const MAX_DOCUMENT: u64 = 16 << 20;
const MAX_ARCHIVE: u64 = 2 << 30;
const CONNECT: Duration = Duration::from_secs(30);
/// A caching proxy may fetch and scan a whole archive before it sends the first byte.
const SILENCE: Duration = Duration::from_secs(120);

/// A request that fails for a passing reason is made again, with a warning.
#[derive(Clone)]
pub struct Http {
    client: Client,
    token: Option<String>,
    warn: fn(&str),
}

pub struct Reply {
    pub body: Vec<u8>,
    /// After any redirects.
    pub url: Url,
    /// The header that says where a module is.
    pub terraform_get: Option<String>,
}

impl Http {
    pub fn new(warn: fn(&str)) -> Result<Self> {
        Ok(Self { client: client().https_only(true).build().context("cannot set up HTTPS")?, token: None, warn })
    }

    /// For a loopback server, with no proxy.
    #[cfg(test)]
    pub fn trusting(certificate: &[u8]) -> Result<Self> {
        let builder =
            client().https_only(true).no_proxy().tls_certs_only([reqwest::Certificate::from_der(certificate)?]);
        Ok(Self { client: builder.build()?, token: None, warn: |_| {} })
    }

    pub fn logged_in(host: &str, warn: fn(&str)) -> Result<Self> {
        Ok(Self::new(warn)?.with_login(host))
    }

    /// With the token of a registry or a mirror, which only [`Self::json`] and [`Self::reply`] send.
    pub fn with_login(self, host: &str) -> Self {
        Self { token: credentials::token(host, self.warn), ..self }
    }

    /// A document and the URL that its links are relative to, or `None` for a 404.
    pub async fn json<T: DeserializeOwned>(&self, url: &Url) -> Result<Option<(T, Url)>> {
        let Some(reply) = self.reply(url).await? else { return Ok(None) };
        let parsed = serde_json::from_slice(&reply.body).context("it is not the JSON that the protocol asks for");
        Ok(Some((parsed.with_context(|| unreadable(url))?, reply.url)))
    }

    /// `None` for a 404.
    pub async fn reply(&self, url: &Url) -> Result<Option<Reply>> {
        self.document(url, self.token.as_deref()).await.map(Some).or_else(|error| {
            match error.downcast_ref().map(|refusal: &Refusal| refusal.status) {
                Some(StatusCode::NOT_FOUND) => Ok(None),
                Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) if self.token.is_none() => {
                    Err(anyhow!("{}: {error}; give a token with `tofu login` or a TF_TOKEN_ variable", unreadable(url)))
                }
                _ => Err(error.context(unreadable(url))),
            }
        })
    }

    pub async fn page(&self, url: &Url) -> Result<Reply> {
        self.document(url, None).await.with_context(|| unreadable(url))
    }

    pub async fn bytes(&self, url: &Url) -> Result<Vec<u8>> {
        Ok(self.page(url).await?.body)
    }

    pub async fn download(&self, url: &Url, path: &Path) -> Result<()> {
        self.download_within(url, path, MAX_ARCHIVE).await
    }

    /// Shows a bar if standard error is a terminal.
    pub async fn download_within(&self, url: &Url, path: &Path, limit: u64) -> Result<()> {
        let attempt = || async {
            let response = send(self.get(url)?).await?;
            let bar = response.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
            let style = ProgressStyle::with_template("{bar:40} {bytes}/{total_bytes} {bytes_per_sec}")?;
            let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
            receive(response, &mut bar.wrap_write(File::create(path)?), limit).await
        };
        retrying(attempt, self.warning(url)).await.with_context(|| format!("cannot download {}", shown(url)))
    }

    async fn document(&self, url: &Url, token: Option<&str>) -> Result<Reply> {
        let attempt = || async {
            let response = send(token.into_iter().fold(self.get(url)?, RequestBuilder::bearer_auth)).await?;
            let terraform_get =
                response.headers().get(TERRAFORM_GET).and_then(|it| it.to_str().ok()).map(str::to_owned);
            let (url, mut body) = (response.url().clone(), Vec::new());
            receive(response, &mut body, MAX_DOCUMENT).await?;
            Ok(Reply { body, url, terraform_get })
        };
        retrying(attempt, self.warning(url)).await
    }

    fn warning(&self, url: &Url) -> impl Fn(&anyhow::Error, Duration) {
        |error, pause| (self.warn)(&format!("{}: {error:#}; trying again in {pause:.0?}", shown(url)))
    }

    fn get(&self, url: &Url) -> Result<RequestBuilder> {
        ensure!(url.scheme() == "https", "only HTTPS is allowed");
        Ok(self.client.get(url.clone()))
    }
}

fn client() -> ClientBuilder {
    #[allow(deprecated, reason = "kube uses ring, and a second crypto library is not worth post-quantum TLS")]
    let ring = rustls::crypto::ring::default_provider();
    // An error means that it is installed already.
    let _ = ring.install_default();
    let builder = Client::builder().referer(false).connect_timeout(CONNECT).read_timeout(SILENCE);
    builder.user_agent(concat!("tfbridge/", env!("CARGO_PKG_VERSION")))
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.map_err(reqwest::Error::without_url)?;
    let points_on = response.status().is_success() && response.headers().contains_key(TERRAFORM_GET);
    ensure!(response.status() == StatusCode::OK || points_on, Refusal::of(&response));
    Ok(response)
}

async fn receive(mut response: Response, out: &mut impl Write, limit: u64) -> Result<()> {
    let too_large = || anyhow!("it is larger than {} MiB", limit >> 20);
    ensure!(response.content_length().unwrap_or(0) <= limit, too_large());
    let mut left = limit;
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url).context("it broke off")? {
        left = left.checked_sub(chunk.len() as u64).ok_or_else(too_large)?;
        out.write_all(&chunk)?;
    }
    Ok(())
}

fn unreadable(url: &Url) -> String {
    format!("cannot read {}", shown(url))
}

/// Without the password and the query, which may grant access.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// A URL that others can be joined below.
pub fn folder(mut url: Url) -> Url {
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    url
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
        time,
    };

    use super::*;

    /// The clock stands still only for the wait, or it would run on to the next deadline while a socket is busy.
    async fn answered_after(wait: Duration) -> Result<Response> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let request = client().no_proxy().build()?.get(format!("http://{}/", listener.local_addr()?));
        let response = tokio::spawn(send(request));
        let (mut stream, _) = listener.accept().await?;
        stream.read_u8().await?;
        time::pause();
        time::sleep(wait).await;
        time::resume();
        // A client that gave up has hung up.
        let _ = stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await;
        response.await?
    }

    #[tokio::test]
    async fn a_slow_first_byte_is_waited_for_but_not_for_ever() {
        assert_eq!(answered_after(Duration::from_secs(33)).await.unwrap().status(), StatusCode::OK);
        let error = answered_after(SILENCE * 2).await.unwrap_err();
        assert!(error.downcast_ref().is_some_and(reqwest::Error::is_timeout), "{error:#}");
    }
}
