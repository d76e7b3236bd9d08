-- The demo's shop as it is before rowferry starts.
CREATE TABLE customers (id int PRIMARY KEY, name varchar(40) NOT NULL, spent decimal(12,2) NOT NULL);
CREATE TABLE products (id int PRIMARY KEY, name varchar(40) NOT NULL, price decimal(8,2) NOT NULL, stock int NOT NULL);
CREATE TABLE orders (id bigint AUTO_INCREMENT PRIMARY KEY, customer int NOT NULL, product int NOT NULL, total decimal(12,2) NOT NULL);

INSERT INTO customers
WITH RECURSIVE series (g) AS (SELECT 1 UNION ALL SELECT g + 1 FROM series WHERE g < 20000)
SELECT g, concat('Customer ', g), 0 FROM series;
INSERT INTO products SELECT id, concat('Product ', id), 0.99 + id % 50, 1000 FROM customers WHERE id <= 500;
ANALYZE TABLE customers;
