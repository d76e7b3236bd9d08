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
), partitions AS (
    SELECT i.inhparent AS parent, i.inhrelid AS oid
    FROM pg_catalog.pg_inherits i JOIN pg_catalog.pg_class c ON c.oid = i.inhrelid
    WHERE c.relispartition AND NOT i.inhdetachpending AND NOT p.puballtables
), below AS (
    SELECT partitions.oid FROM partitions JOIN named ON named.oid = partitions.parent
    UNION
    SELECT partitions.oid FROM partitions JOIN below ON below.oid = partitions.parent
)
(SELECT oid FROM named WHERE p.pubviaroot EXCEPT SELECT oid FROM below)
UNION ALL
SELECT oid FROM (SELECT oid FROM named UNION SELECT oid FROM below) family
JOIN pg_catalog.pg_class USING (oid)
WHERE NOT p.pubviaroot AND relkind <> 'p'
