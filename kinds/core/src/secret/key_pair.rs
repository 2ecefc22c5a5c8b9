//! Whether a certificate and a key, both in PEM, look like a pair. What the blocks hold is not examined.

/// The first thing wrong, in the words that clients know.
pub fn fault(certificate: &[u8], key: &[u8]) -> Option<String> {
    let (certificate, key) = (String::from_utf8_lossy(certificate), String::from_utf8_lossy(key));
    let is_key = |label: &&str| *label == "PRIVATE KEY" || label.ends_with(" PRIVATE KEY");
    let found = labels(&certificate);
    if !found.contains(&"CERTIFICATE") {
        return Some(match found[..] {
            [] => "tls: failed to find any PEM data in certificate input".to_owned(),
            [only] if is_key(&only) => "tls: failed to find certificate PEM data in certificate input, but did find \
                                        a private key; PEM inputs may have been switched"
                .to_owned(),
            _ => format!(
                "tls: failed to find \"CERTIFICATE\" PEM block in certificate input after skipping PEM blocks of the \
                 following types: [{}]",
                found.join(" ")
            ),
        });
    }
    let found = labels(&key);
    (!found.iter().any(is_key)).then(|| match found[..] {
        [] => "tls: failed to find any PEM data in key input".to_owned(),
        ["CERTIFICATE"] => "tls: found a certificate rather than a key in the PEM for the private key".to_owned(),
        _ => format!(
            "tls: failed to find PEM block with type ending in \"PRIVATE KEY\" in key input after skipping PEM blocks \
             of the following types: [{}]",
            found.join(" ")
        ),
    })
}

/// The label of each block that begins and ends.
fn labels(text: &str) -> Vec<&str> {
    let (mut found, mut open) = (Vec::new(), None);
    for line in text.lines().filter_map(|line| line.trim_end().strip_suffix("-----")) {
        if let Some(label) = line.strip_prefix("-----BEGIN ") {
            open = Some(label);
        } else if let Some(label) = line.strip_prefix("-----END ") {
            found.extend(open.take().filter(|&begun| begun == label));
        }
    }
    found
}
