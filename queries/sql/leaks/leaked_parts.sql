-- One row per leaked document, for a table like `stored_matches`: over half of it is copied text.
-- Where its own share is not stored, the probed targets decide. `pool` is a run's probes of one split,
-- so the ranks that share a document judge it together.
create macro leaked_parts(matches) as table
select pool, part
from query_table(matches)
where part is not null
group by pool, part
having coalesce(median(copied_share), avg(copied::int)) > 0.5
