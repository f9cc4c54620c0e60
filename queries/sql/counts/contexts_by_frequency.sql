-- One row per corpus, order and exact r: how many distinct contexts have it, with the moving average.
create view contexts_by_frequency as
with counted as (
    select corpus, n, r, count(*) as distinct_contexts
    from contexts
    group by corpus, n, r
)

select
    corpus, n, r, distinct_contexts, distinct_contexts * r as instances,
    avg(distinct_contexts) over nearby as smooth_contexts
from counted
window nearby as (partition by corpus, n order by r rows between reach(r) preceding and reach(r) following)
order by corpus, n, r
