-- One row per run: its corpus's counts, and the share of its probed val contexts that train never held.
create view ledger as
with novelty as (
    select run, count(*) filter (r = 0) / count(r) as val_novel_share
    from counted_losses
    where split = 'val' and r is not null
    group by run
)

select run, corpus, n, distinct_contexts, instances, r_p50, r_p99, r_max, val_novel_share
from stored_runs
join count_summary using (corpus, n)
left join novelty using (run)
order by run
