//! Tells which AWS region is meant.

/// An endpoint has its region just before `amazonaws.com`, or on RDS before `rds`.
pub(crate) fn of_host(host: &str) -> Option<String> {
    let host = host.to_ascii_lowercase();
    let (labels, _) = host.split_once(".amazonaws.com")?;
    labels.rsplit('.').find(|&label| label != "rds").filter(|it| is_valid(it)).map(str::to_owned)
}

pub(crate) fn of_environment() -> Option<String> {
    let valid = |name| std::env::var(name).ok().filter(|region| is_valid(region));
    ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().find_map(valid)
}

pub(crate) fn is_valid(text: &str) -> bool {
    text.ends_with(|last: char| last.is_ascii_digit())
        && text.contains('-')
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

#[cfg(test)]
mod tests {
    use super::of_host;

    #[test]
    fn an_endpoint_names_its_region() {
        for (endpoint, region) in [
            ("shop.c9akciq32.eu-west-1.rds.amazonaws.com", Some("eu-west-1")),
            ("Shop.cluster-c9a.US-GOV-WEST-1.rds.amazonaws.com.", Some("us-gov-west-1")),
            ("shop.c9akciq32.rds.cn-north-1.amazonaws.com.cn", Some("cn-north-1")),
            ("b-1.shop.v1ien5.c8.kafka.eu-west-2.amazonaws.com:9098", Some("eu-west-2")),
            ("boot-x1.c2.kafka-serverless.us-east-1.amazonaws.com:9098", Some("us-east-1")),
            ("db-1.example.com", None),
        ] {
            assert_eq!(of_host(endpoint).as_deref(), region);
        }
    }
}
