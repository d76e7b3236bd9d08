//! What `import` says without a Kafka Connect. `./dev takeover` tests it with one.

use super::*;

fn import(s: &Scenario, url: &str, options: &[&str]) -> Process {
    let arguments = ["import", &s.name, "--from", url, "--bootstrap-servers", &s.bootstrap];
    Process::rowferry(&[&arguments, options].concat())
}

#[test]
fn a_wrong_address_or_setting_is_named_without_its_secret() {
    let mut s = Scenario::new(TABLE);
    let closed = s.closed_proxy(Server::Registry);
    let url = format!("http://user:{CANARY}@127.0.0.1:{}", closed.port());
    assert!(
        import(&s, &url, &[]).expect_halt("retries-exhausted").contains(&closed.port().to_string())
    );
    assert!(
        import(&s, &url, &["--set", CANARY]).expect_refusal("bad-config").contains("KEY=VALUE")
    );
    import(&s, "connect:8083", &[]).expect_refusal("bad-config");
    let not_connect = import(&s, &variable("TEST_REGISTRY"), &[]).expect_refusal("bad-config");
    assert!(not_connect.contains(&format!("has no connector {}", s.name)));
    s.assert_nothing_created();
}
