-- One row per run, probe step and bin of r. The shares are of each split's summed loss.
create view gap_by_bin as
with units as (
    select run, step, bin_of(r) as grp, split, unit, sum(ticks(loss)) as total, count(*) as n
    from losses
    group by run, step, grp, split, unit
),

spread as (
    select
        run,
        step,
        bin_of(r) as grp,
        quantile_cont(loss, [0.1, 0.5, 0.9]) filter (split = 'train') as train,
        quantile_cont(loss, [0.1, 0.5, 0.9]) filter (split = 'val') as val
    from losses
    group by run, step, grp
)

select
    run, step, bin, r_min, r_max, n_train, n_val, docs_train, docs_val,
    train_mean as train_loss, val_mean as val_loss, estimate as gap, low as gap_low, high as gap_high,
    effective_docs, interval_status,
    train[1] as train_p10, train[2] as train_p50, train[3] as train_p90,
    val[1] as val_p10, val[2] as val_p50, val[3] as val_p90,
    n_train * train_mean / sum(n_train * train_mean order by grp) over whole as train_share,
    n_val * val_mean / sum(n_val * val_mean order by grp) over whole as val_share
from bootstrap(units, true)
join spread using (run, step, grp)
join bins using (grp)
window whole as (partition by run, step)
order by run, step, r_min
