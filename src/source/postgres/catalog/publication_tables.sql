-- The tables under whose names publication p sends changes, as pg_get_publication_tables has them.
-- From version 16 on, that function locks each table, so one ALTER TABLE would hold us up.
WITH RECURSIVE named AS (
    SELECT prrelid AS oid FROM pg_catalog.pg_publication_rel WHERE prpubid = p.oid
    UNION
    -- Ids below 16384 are the server's own.
    SELECT oid FROM pg_catalog.pg_class
    WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND oid >= 16384
      AND (p.puballtables AND NOT (p.pubviaroot AND relispartition) OR relnamespace IN (
          SELECT pnnspid FROM pg_catalog.pg_publication_namespace m WHERE pnpubid = p.oid))
), family (oid, is_partition) AS (
    SELECT oid, false FROM named
    UNION
    -- Subqueries, as a join's plan would go by the catalog's statistics, which are often stale.
    SELECT unnest(array(SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = family.oid AND NOT inhdetachpending)), true
    FROM family
    WHERE NOT p.puballtables AND (SELECT relkind = 'p' FROM pg_catalog.pg_class WHERE oid = family.oid)
)
SELECT oid FROM family GROUP BY oid
HAVING CASE WHEN p.pubviaroot THEN NOT bool_or(is_partition)
            ELSE (SELECT relkind <> 'p' FROM pg_catalog.pg_class c WHERE c.oid = family.oid) END
