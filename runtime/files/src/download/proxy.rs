//! Which proxy the environment names for a URL, by the rules of curl(1).

use std::io;
use std::net::IpAddr;

use ipnet::IpNet;
use ureq::Proxy;
use ureq::http::Uri;

pub(super) fn for_url(url: &Uri) -> io::Result<Option<Proxy>> {
    choose(url, |name| std::env::var(name).ok())
}

fn choose(url: &Uri, variable: impl Fn(&str) -> Option<String>) -> io::Result<Option<Proxy>> {
    let first = |names: &[&'static str]| {
        names.iter().find_map(|&name| Some((name, variable(name).filter(|value| !value.is_empty())?)))
    };
    if first(&["no_proxy", "NO_PROXY"])
        .is_some_and(|(_, list)| is_exempt(url.host().unwrap_or_default(), &list))
    {
        return Ok(None);
    }
    // Not `HTTP_PROXY`, which a web server sets from a request's header for the programs that it runs.
    let named = match url.scheme_str() {
        Some("https") => first(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]),
        _ => first(&["http_proxy", "all_proxy", "ALL_PROXY"]),
    };
    // The value is not shown, since it may hold a password.
    let invalid =
        |name| io::Error::new(io::ErrorKind::InvalidInput, format!("{name} is not the URL of a proxy"));
    named.map(|(name, value)| Proxy::new(value.trim()).map_err(|_| invalid(name))).transpose()
}

/// The list holds domains, which cover their subdomains, and addresses or networks; or it is `*`.
fn is_exempt(host: &str, list: &str) -> bool {
    let plain = |name: &str| name.trim_matches(['.', '[', ']']).to_ascii_lowercase();
    let host = plain(host);
    let covers = |entry: String| match host.parse::<IpAddr>() {
        Ok(address) => {
            entry.parse() == Ok(address) || entry.parse().is_ok_and(|net: IpNet| net.contains(&address))
        }
        Err(_) => host == entry || host.ends_with(&format!(".{entry}")),
    };
    let entries = list.split([',', ' ', '\t']).map(|entry| plain(entry.strip_prefix("*.").unwrap_or(entry)));
    list.trim() == "*" || entries.filter(|entry| !entry.is_empty()).any(covers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scheme_chooses_the_variable() {
        for (url, variables, expected) in [
            ("http://h", "https_proxy=a http_proxy=b ALL_PROXY=c", Some("b")),
            ("https://h", "HTTPS_PROXY=d https_proxy=a http_proxy=b", Some("a")),
            ("https://h", "http_proxy=b", None),
            ("http://h", "HTTP_PROXY=a http_proxy=", None),
            ("http://h", "ALL_PROXY=socks5h://c", Some("c")),
            ("http://h", "http_proxy=b NO_PROXY=h", None),
        ] {
            let variable = |name: &str| {
                variables
                    .split(' ')
                    .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
                    .map(str::to_owned)
            };
            let proxy = choose(&url.parse().unwrap(), variable).unwrap();
            assert_eq!(proxy.as_ref().map(Proxy::host), expected, "{url} {variables}");
        }
    }

    #[test]
    fn exemptions_cover_subdomains_and_networks() {
        let list = "lab.org, .Home.net,10.0.0.0/8,::1,3.4";
        for host in ["lab.org", "a.LAB.org.", "home.net", "10.9.8.7", "[::1]"] {
            assert!(is_exempt(host, list), "{host}");
        }
        for host in ["slab.org", "org", "11.0.0.1", "1.2.3.4"] {
            assert!(!is_exempt(host, list) && is_exempt(host, "*"), "{host}");
        }
    }
}
