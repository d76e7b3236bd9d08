-- The rows of schema.sql.
CREATE TABLE template (
    id bigint PRIMARY KEY,
    version int NOT NULL,
    account char(36) NOT NULL,
    name varchar(100) NOT NULL,
    note text,
    amount decimal(12,2) NOT NULL,
    score double,
    active boolean NOT NULL,
    created timestamp(6) NOT NULL,
    details json
);

CREATE TABLE thousand (n int PRIMARY KEY);
INSERT INTO thousand
    WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 999)
    SELECT n FROM numbers;

CREATE TABLE backlog LIKE template;

DELIMITER //
CREATE PROCEDURE fill_backlog(total bigint, per_transaction bigint)
BEGIN
    DECLARE low bigint DEFAULT 1;
    WHILE low <= total DO
        INSERT INTO backlog
        SELECT g, 0, insert(insert(insert(insert(left(sha2(g, 224), 32), 21, 0, '-'), 17, 0, '-'), 13, 0, '-'), 9, 0, '-'),
               concat('customer number ', g),
               concat(left(sha2(-g, 224), 32), ' left with the front desk of the annex'),
               g % 1000000 / 100, g % 9973 / 8, g % 2 = 0,
               timestamp '2024-01-01 00:00:00' + INTERVAL g * 1000123 MICROSECOND,
               json_object('tier', g % 5, 'region', concat('north-', g % 10))
        FROM (SELECT low + n AS g FROM thousand WHERE n < per_transaction AND low + n <= total) AS ids;
        SET low = low + per_transaction;
    END WHILE;
END //
