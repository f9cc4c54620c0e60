-- One row per corpus and order. The quantiles of r are over distinct contexts.
create view count_summary as
with running as (
    select
        corpus, n, r, distinct_contexts, instances,
        sum(distinct_contexts) over (partition by corpus, n order by r)
        / sum(distinct_contexts) over (partition by corpus, n) as share_up_to
    from contexts_by_frequency
)

select
    corpus, n, sum(distinct_contexts)::bigint as distinct_contexts, sum(instances)::bigint as instances,
    min(r) filter (share_up_to >= 0.5) as r_p50, min(r) filter (share_up_to >= 0.99) as r_p99, max(r) as r_max
from running
group by corpus, n
order by corpus, n
