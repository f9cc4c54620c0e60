-- The one bootstrap. `units` names a table of (run, step, grp, split, unit, total, n): the summed integer
-- losses and the number of targets of each unit. One row comes out per (run, step, grp).
-- `estimate` is the val mean, less the train mean where `is_gap`. `low` and `high` are its 95% interval.
create macro bootstrap(units, is_gap) as table
with pools as (
    select
        run, step, grp, split, unit % 2003 + 1 as pool,
        sum(total) as total, sum(n) as n, sum(n::double * n) as n_squared, count(*) as docs
    from query_table(units)
    group by run, step, grp, split, pool
),

sides as (
    select
        run, step, grp, split,
        nats(sum(total), sum(n)) as mean,
        sum(n)::bigint as targets,
        sum(docs)::bigint as docs,
        sum(n) ^ 2 / sum(n_squared) as effective,
        list(pool) as pool_list, list(total::double) as totals, list(n::double) as sizes
    from pools
    group by run, step, grp, split
),

-- Whole numbers in doubles, so each dot product is exact in any order.
resampled as (
    select
        run, step, grp, split, replicate, mean, targets, docs, effective,
        list_select(weights, pool_list) as drawn,
        nats(list_dot_product(drawn, totals), list_dot_product(drawn, sizes)) as resampled_mean
    from sides
    join replicates using (split)
),

paired as (
    select
        run, step, grp, replicate,
        max(resampled_mean) filter (split = 'val')
        - if(is_gap, max(resampled_mean) filter (split = 'train'), 0) as resampled,
        max(mean) filter (split = 'train') as train_mean,
        max(mean) filter (split = 'val') as val_mean,
        coalesce(max(targets) filter (split = 'train'), 0) as n_train,
        coalesce(max(targets) filter (split = 'val'), 0) as n_val,
        coalesce(max(docs) filter (split = 'train'), 0) as docs_train,
        coalesce(max(docs) filter (split = 'val'), 0) as docs_val,
        min(effective) as effective_docs
    from resampled
    group by run, step, grp, replicate
)

select
    run, step, grp, n_train, n_val, docs_train, docs_val, effective_docs, train_mean, val_mean,
    val_mean - if(is_gap, train_mean, 0) as estimate,
    if(effective_docs >= 20, quantile_cont(resampled, 0.025), null) as low,
    if(effective_docs >= 20, quantile_cont(resampled, 0.975), null) as high,
    case
        when estimate is null then 'one side is empty'
        when effective_docs < 20 then 'too few documents'
        when effective_docs < 100 then 'approximate'
        else 'ok'
    end as interval_status
from paired
group by run, step, grp, n_train, n_val, docs_train, docs_val, effective_docs, train_mean, val_mean
