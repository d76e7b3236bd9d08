//! Managed services, imitated on a real server. A proxy gives one variable the service's value.

use super::*;
use crate::commands::{output_of, status};

fn imitate(proxy: &Proxy, variable: &'static str, value: &'static str) {
    proxy.intercept(move |message| {
        let name = [&[variable.len() as u8], variable.as_bytes()].concat();
        if !message.from_client && message.bytes[4..].starts_with(&name) {
            let row = [&name[..], &[value.len() as u8], value.as_bytes()].concat();
            message.bytes = [&[row.len() as u8, 0, 0, message.bytes[3]], &row[..]].concat();
        }
        Verdict::Forward
    });
}

#[test]
fn each_service_gets_its_own_retention_and_its_own_remedies() {
    let mut s = private_of(Build::Stock, &[], TABLE);
    let proxy = s.proxy(Server::Mysql);
    let check = |code| output_of(&s, "check", &[], code);
    assert!(check(0).contains("kept for 30 days"));

    imitate(&proxy, "basedir", "/rdsdbbin/mysql-8.4.3.R1/");
    s.sql(
        "CREATE TABLE mysql.rds_configuration (name varchar(100) PRIMARY KEY, value varchar(100));
         INSERT INTO mysql.rds_configuration VALUES ('binlog retention hours', NULL)",
    );
    let report = check(0);
    assert!(
        report.contains("kept for an unknown time") && !report.contains("SET PERSIST"),
        "{report}"
    );
    assert_eq!(status(&s)["binlog"]["retention_known"], false);
    s.sql(report[report.find("GRANT").unwrap()..].lines().next().unwrap());
    let report = check(0);
    assert!(
        report.contains("purged as soon as") && report.contains("CALL mysql.rds_set_configuration"),
        "{report}"
    );
    s.sql("UPDATE mysql.rds_configuration SET value = 168");
    assert!(check(0).contains("kept for 7 days"));

    imitate(&proxy, "version", "8.4.3-google");
    assert!(check(0).contains("kept for an unknown time"));
    imitate(&proxy, "version", "8.4.3-azure");
    s.sql("SET GLOBAL binlog_expire_logs_seconds = 0");
    let report = check(0);
    assert!(
        report.contains("purged as soon as")
            && report.contains("server parameter binlog_expire_logs_seconds"),
        "{report}"
    );

    s.sql("SET GLOBAL binlog_row_image = MINIMAL");
    for (variable, value, remedy) in [
        ("version", "8.4.3-azure", "set the server parameter binlog_row_image to FULL"),
        ("version", "8.4.3-google", "database flag binlog_row_image=full"),
        ("datadir", "/rdsdbdata/db/", "DB parameter group"),
    ] {
        imitate(&proxy, variable, value);
        assert!(s.spawn().expect_refusal("source-settings").contains(remedy), "{value}");
    }
}
