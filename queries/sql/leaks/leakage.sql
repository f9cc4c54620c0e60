-- One row per run and split: how many of its probed documents are leaked, and how many of its targets they hold.
create view leakage as
with probed as (select distinct run, split, sample, idx from stored_scores)

select
    run, split, count(distinct part) as docs, count(distinct part) filter (leaked) as leaked_docs,
    leaked_docs / docs as leaked_share, avg(leaked::int) as leaked_target_share
from probed
join matched using (sample, idx)
group by run, split
order by run, split
