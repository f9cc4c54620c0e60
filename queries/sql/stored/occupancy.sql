-- One row per run, table and number of distinct train contexts that share a hash bucket.
create view occupancy as
select run, pathway, contexts, buckets
from stored_occupancy
order by run, pathway, contexts
