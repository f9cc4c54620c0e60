-- One row per leaked document, for a table like `stored_matches`: over half of its probed targets are copied text.
-- `pool` is a run's probes of one split, so the ranks that share a document judge it together.
create macro leaked_parts(matches) as table
select pool, part
from query_table(matches)
group by pool, part
having 2 * count(*) filter (copied) > count(*)
