-- `versus_control` for each run's design, with intervals over seeds and documents.
create view versus_control_over_seeds as
with by_bin as (
    select contest as run, run as other, step, split, bin_of(r) as grp, unit, loss, other_loss
    from seed_pairs
    join clean(related_frequencies, related_matches) using (sample, idx)
),

compared as materialized (
    select run as contest, step, if(is_total, -2, grp) as grp, * exclude (run, step, grp)
    from pooled_differences(by_bin, true)
)

select
    run, step, bin, r_min, r_max, val.seeds, val.n_train, val.n_val, val.docs_train, val.docs_val,
    val.mean as val_delta, val.low as val_delta_low, val.high as val_delta_high, val.interval_status,
    gap.mean as net_gap, gap.low as net_gap_low, gap.high as net_gap_high, confounds, leaks
from (from compared where statistic = 'val') as val
join (from compared where statistic = 'gap') as gap using (contest, step, grp)
join contests using (contest)
join bins using (grp)
where in_view
order by run, step, r_min, bin
