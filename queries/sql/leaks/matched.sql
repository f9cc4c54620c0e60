-- One row per target of a probe that has been matched against train.
create view matched as
with leaks as (select pool, part, true as is_leaked from leaked_parts(stored_matches))

select sample, idx, match, repeat, copied, coalesce(is_leaked, false) as leaked, part, bytes
from stored_matches
left join leaks using (pool, part)
