-- The one bootstrap. `units` names a table of (run, step, grp, split, unit, total, n): the summed integer
-- losses and the number of targets of each unit. One row comes out per (run, step, grp), with
-- 95% intervals and standard errors for the val mean and for the gap.
create macro bootstrap(units) as table
with given as materialized (select run, step, grp, split, unit, total, n from query_table(units)),

pools as (
    select
        run, step, grp, split, unit % getvariable('pools') as pool,
        sum(total) as total, sum(n) as n, sum(n::double * n) as n_squared, sum(docs) as docs
    from joined_pieces(given)
    group by run, step, grp, split, pool
),

sides as (
    select
        run, step, grp, split,
        nats(sum(total), sum(n)) as mean,
        sum(n)::bigint as targets,
        sum(docs)::bigint as docs,
        sum(n) ^ 2 / sum(n_squared) as effective,
        list({pool: pool::bigint, total: nats(total, 1), n: n::double}) as sums
    from pools
    group by run, step, grp, split
),

-- `replicate_means` gives each pool a Poisson weight in each of 1,000 replicates: see resampling.py.
resampled as (
    select *, replicate_means((split = 'val')::tinyint, if(effective >= 20, sums, null)) as means from sides
),

estimates as (
    select
        run, step, grp,
        coalesce(max(targets) filter (split = 'train'), 0) as n_train,
        coalesce(max(targets) filter (split = 'val'), 0) as n_val,
        coalesce(max(docs) filter (split = 'train'), 0) as docs_train,
        coalesce(max(docs) filter (split = 'val'), 0) as docs_val,
        max(mean) filter (split = 'train') as train_mean,
        max(mean) filter (split = 'val') as val_mean,
        max(effective) filter (split = 'val') as effective_val,
        min(effective) as effective_docs,
        any_value(means) filter (split = 'train') as train_means,
        any_value(means) filter (split = 'val') as val_means
    from resampled
    group by run, step, grp
),

intervals as (
    select
        *,
        [pair[1] - pair[2] for pair in list_zip(val_means, train_means)] as gaps,
        list_aggregate(val_means, 'quantile_cont', [0.025, 0.975]) as of_val,
        list_aggregate(gaps, 'quantile_cont', [0.025, 0.975]) as of_gap
    from estimates
)

select
    run, step, grp, n_train, n_val, docs_train, docs_val, train_mean,
    val_mean, of_val[1] as val_low, of_val[2] as val_high,
    interval_status(val_mean, effective_val) as val_status,
    val_mean - train_mean as gap, of_gap[1] as gap_low, of_gap[2] as gap_high,
    interval_status(val_mean - train_mean, effective_docs) as gap_status,
    effective_docs, list_stddev_samp(val_means) as val_se, list_stddev_samp(gaps) as gap_se
from intervals
