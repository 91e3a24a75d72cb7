//! HTTPS on loopback, with a certificate of its own.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use parking_lot::Mutex;
use rustls::{ServerConfig, ServerConnection, StreamOwned, crypto::CryptoProvider, pki_types::PrivatePkcs8KeyDer};

use crate::install::http::Http;

#[derive(Default)]
struct State {
    /// By path: the status with any headers, and the body.
    pages: BTreeMap<String, (String, Vec<u8>)>,
    /// With their queries.
    requests: Vec<String>,
    failures: usize,
}

pub struct Server {
    pub host: String,
    pub client: Http,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start() -> Self {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        // This also installs the cryptography that the server uses.
        let client = Http::trusting(issued.cert.der()).unwrap();
        let provider = CryptoProvider::get_default().unwrap().clone();
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
        let config = builder.unwrap().with_no_client_auth().with_single_cert(vec![issued.cert.into()], key.into());
        let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
        let server = Self { host: listener.local_addr().unwrap().to_string(), client, state: Arc::default() };
        let state = server.state.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                // A client may hang up.
                let _ = answer(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket), &state);
            }
        });
        server
    }

    /// Returns the URL.
    pub fn serve(&self, path: &str, body: impl Into<Vec<u8>>) -> String {
        self.page(path, "200 OK".into(), body.into())
    }

    pub fn point(&self, path: &str, location: &str) -> String {
        self.page(path, format!("204 No Content\r\nX-Terraform-Get: {location}"), Vec::new())
    }

    pub fn page(&self, path: &str, head: String, body: Vec<u8>) -> String {
        self.state.lock().pages.insert(path.into(), (head, body));
        format!("https://{}{path}", self.host)
    }

    pub fn fail_once(&self) {
        self.state.lock().failures += 1;
    }

    /// How many requests ended so.
    pub fn hits(&self, end: &str) -> usize {
        self.state.lock().requests.iter().filter(|target| target.ends_with(end)).count()
    }
}

fn answer(mut stream: StreamOwned<ServerConnection, TcpStream>, state: &Mutex<State>) -> io::Result<()> {
    let lines = BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let request = Vec::from_iter(lines);
    let Some(target) = request.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    let mut state = state.lock();
    state.requests.push(target.into());
    let (head, body) = if state.failures > 0 {
        state.failures -= 1;
        ("503 Service Unavailable".into(), Vec::new())
    } else {
        state.pages.get(target.split('?').next().unwrap()).cloned().unwrap_or(("404 Not Found".into(), Vec::new()))
    };
    write!(stream, "HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len())?;
    stream.write_all(&body)?;
    stream.flush()
}
