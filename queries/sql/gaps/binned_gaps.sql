-- One row per run, probe step and bin of r, from a table like `unit_sums`. Shares are of a split's summed loss.
create macro binned_gaps(summed) as table
with units as (
    select run, step, bin_of(r) as grp, split, unit, sum(total) as total, sum(n) as n
    from query_table(summed)
    group by run, step, grp, split, unit
)

select
    run, step, bin, r_min, r_max, n_train, n_val, docs_train, docs_val,
    train_mean as train_loss, val_mean as val_loss, gap, gap_low, gap_high,
    effective_docs, gap_status as interval_status,
    n_train * train_mean / sum(n_train * train_mean order by grp) over whole as train_share,
    n_val * val_mean / sum(n_val * val_mean order by grp) over whole as val_share, old_probe, leaks
from bootstrap(units)
join bins using (grp)
join stored_runs using (run)
window whole as (partition by run, step)
