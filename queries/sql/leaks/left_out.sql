-- One row per target that no figure counts: it is in a leaked document, or in a scrap of one that may be.
create macro left_out(matches) as table
with leaked as (select sample, idx from query_table(matches) semi join leaked_parts(matches) using (pool, part))

from (from leaked union all select sample, idx from query_table(matches) where part is null)
where not getvariable('keep_leaked')
