-- One row per run, traced step, split and exact r: the summed integer losses of its `n` targets.
create view trace_sums as
select run, step, split, r, total, n
from stored_trace_sums
union all
select run, step, split, r, sum(ticks(rounded_loss / 512))::bigint as total, count(*) as n
from stored_unsummed_trace
join stored_traced_frequencies using (sample, idx)
group by run, step, split, r
