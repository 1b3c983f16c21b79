//! Connecting through the proxy of each URL, also after a redirect.
//!
//! ureq has one proxy for all URLs, and always asks it for a tunnel, which Squid and others allow only for HTTPS. So
//! the proxy is chosen here, and a plain request is sent to it with its whole URL, as RFC 9112 section 3.2.2 says.

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport,
};
use ureq::{Agent, Error, Proxy, ProxyProtocol};

use super::proxy;

/// `configure` gives ureq's configuration for a proxy, or for none.
pub(super) fn agent(configure: impl Fn(Option<Proxy>) -> Config + Send + Sync + 'static) -> Agent {
    Agent::with_parts(configure(None), ProxyConnector(Box::new(configure)), Unresolved)
}

/// Leaves names to the connector, since behind a proxy they may not resolve.
#[derive(Debug)]
struct Unresolved;

impl Resolver for Unresolved {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        Ok(self.empty())
    }
}

struct ProxyConnector(Box<dyn Fn(Option<Proxy>) -> Config + Send + Sync>);

impl fmt::Debug for ProxyConnector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ProxyConnector")
    }
}

impl Connector for ProxyConnector {
    type Out = Box<dyn Transport>;

    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> Result<Option<Self::Out>, Error> {
        let Some(proxy) = proxy::for_url(details.uri)? else {
            return open(details.uri, &self.0(None), details).map(Some);
        };
        let speaks_http = matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
        let opened = if speaks_http && details.uri.scheme_str() == Some("http") {
            let transport = open(proxy.uri(), &self.0(None), details);
            transport.map(|transport| Forwarded::new(transport, details.uri, &proxy).boxed())
        } else {
            open(details.uri, &self.0(Some(proxy.clone())), details)
        };
        let blame = |error| {
            std::io::Error::other(format!("through the proxy {}:{}: {error}", proxy.host(), proxy.port()))
        };
        Ok(Some(opened.map_err(blame)?))
    }
}

/// Connects as ureq itself would with `config`.
fn open(uri: &Uri, config: &Config, outer: &ConnectionDetails) -> Result<Box<dyn Transport>, Error> {
    let resolver = DefaultResolver::default();
    let needs_address = config.proxy().is_none_or(Proxy::resolve_target);
    connect_plainly(&ConnectionDetails {
        uri,
        addrs: if needs_address { resolver.resolve(uri, config, outer.timeout)? } else { resolver.empty() },
        config,
        request_level: true,
        resolver: &resolver,
        now: outer.now,
        timeout: outer.timeout,
        current_time: outer.current_time.clone(),
        run_connector: Arc::new(connect_plainly),
        register_shutdown: outer.register_shutdown.clone(),
    })
}

fn connect_plainly(details: &ConnectionDetails) -> Result<Box<dyn Transport>, Error> {
    DefaultConnector::new().connect(details, None)?.ok_or(Error::ConnectionFailed)
}

/// A connection to a proxy, which rewrites the first line of the one request that is sent on it.
#[derive(Debug)]
struct Forwarded {
    transport: Box<dyn Transport>,
    /// What replaces that line, until it has been sent.
    head: Option<String>,
}

impl Forwarded {
    fn new(transport: Box<dyn Transport>, url: &Uri, proxy: &Proxy) -> Self {
        let host =
            url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
        let path = url.path_and_query().map_or("/", |path| path.as_str());
        let mut head = format!("GET http://{host}{path} HTTP/1.1\r\n");
        if let Some(user) = proxy.username() {
            let credentials =
                BASE64_STANDARD.encode(format!("{user}:{}", proxy.password().unwrap_or_default()));
            head += &format!("Proxy-Authorization: Basic {credentials}\r\n");
        }
        Self { transport, head: Some(head) }
    }
}

impl Transport for Forwarded {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.transport.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let Some(head) = self.head.take() else { return self.transport.transmit_output(amount, timeout) };
        let output = &self.buffers().output()[..amount];
        let rest = output.splitn(2, |&byte| byte == b'\n').nth(1).unwrap_or_default();
        let request = [head.as_bytes(), rest].concat();
        for part in request.chunks(self.buffers().output().len()) {
            self.buffers().output()[..part.len()].copy_from_slice(part);
            self.transport.transmit_output(part.len(), timeout)?;
        }
        Ok(())
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.transport.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        self.transport.is_open()
    }
}
