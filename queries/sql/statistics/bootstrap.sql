-- The one bootstrap. `units` names a table of (run, step, grp, split, unit, total, n): the summed integer
-- losses and the number of targets of each unit. One row comes out per (run, step, grp), with
-- 95% intervals and standard errors for the val mean and for the gap.
create macro bootstrap(units) as table
with given as materialized (select run, step, grp, split, unit, total, n from query_table(units)),

pools as materialized (
    select
        run, step, grp, split, unit % getvariable('pools') as pool,
        sum(total) as total, sum(n) as n, sum(n::double * n) as n_squared, sum(docs) as docs
    from joined_pieces(given)
    group by run, step, grp, split, pool
),

used as materialized (select distinct split, pool from pools),

replicates as (
    select split, replicate, poisson_weights(pool_list, salt) as weights
    from (
        select split, replicate, pool_list, replicate_salt(split, replicate) as salt
        from (select split, list(pool order by pool) as pool_list from used group by split)
        cross join range(1000) as numbers(replicate)
    )
),

sides as materialized (
    select
        run, step, grp, split,
        nats(sum(total), sum(n)) as mean,
        sum(n)::bigint as targets,
        sum(docs)::bigint as docs,
        sum(n) ^ 2 / sum(n_squared) as effective,
        list(coalesce(total, 0)::double order by pool) as totals,
        list(coalesce(n, 0)::double order by pool) as sizes
    from (select distinct run, step, grp, split from pools)
    join used using (split)
    left join pools using (run, step, grp, split, pool)
    group by run, step, grp, split
),

-- Whole numbers in doubles, so each dot product is exact in any order.
resampled as (
    select
        run, step, grp, replicate,
        max(mean) filter (split = 'val') as val,
        val - max(mean) filter (split = 'train') as gap
    from (
        select
            run, step, grp, split, replicate,
            nats(list_dot_product(weights, totals), list_dot_product(weights, sizes)) as mean
        from replicates
        join (select run, step, grp, split, totals, sizes from sides where effective >= 20) using (split)
    )
    group by run, step, grp, replicate
),

intervals as (
    select
        run, step, grp,
        quantile_cont(val, [0.025, 0.975]) as of_val,
        quantile_cont(gap, [0.025, 0.975]) as of_gap,
        stddev_samp(val order by replicate) as val_se,
        stddev_samp(gap order by replicate) as gap_se
    from resampled
    group by run, step, grp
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
        min(effective) as effective_docs
    from sides
    group by run, step, grp
)

select
    run, step, grp, n_train, n_val, docs_train, docs_val, train_mean,
    val_mean, of_val[1] as val_low, of_val[2] as val_high,
    interval_status(val_mean, effective_val) as val_status,
    val_mean - train_mean as gap, of_gap[1] as gap_low, of_gap[2] as gap_high,
    interval_status(val_mean - train_mean, effective_docs) as gap_status,
    effective_docs, val_se, gap_se
from estimates
left join intervals using (run, step, grp)
