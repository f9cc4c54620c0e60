-- One row per target of a probe that has been matched against train. `leaked` is NULL for a scrap of
-- a recorded row that is too short to judge.
create view matched as
with leaks as (select pool, part, true as is_leaked from leaked_parts(stored_matches))

select
    sample, idx, match, repeat, copied, if(part is null, null, coalesce(is_leaked, false)) as leaked, part, bytes
from stored_matches
left join leaks using (pool, part)
